// Times a launch against the same work on the host. Each program prints `device_s=... host_s=...`, in CPU seconds.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
#include <vector>

inline double now() { return double(clock()) / CLOCKS_PER_SEC; }

template <class T> std::vector<T> random_values(size_t count, unsigned below) {
    static std::minstd_rand next;
    std::vector<T> values(count);
    for (T &value : values) value = T(next() % below);
    return values;
}

template <class T> struct OnDevice {
    T *data;
    size_t count;
    OnDevice(size_t count) : count(count) { cudaMalloc(&data, count * sizeof(T)); }
    OnDevice(const std::vector<T> &from) : OnDevice(from.size()) {
        cudaMemcpy(data, from.data(), count * sizeof(T), cudaMemcpyDefault);
    }
    ~OnDevice() { cudaFree(data); }
    std::vector<T> values() {
        std::vector<T> to(count);
        cudaMemcpy(to.data(), data, count * sizeof(T), cudaMemcpyDefault);
        return to;
    }
};

// `host` runs several times. Gives the exit code.
template <class Device, class Host, class Same> int compare(Device device, Host host, Same is_same) {
    double start = now();
    device();
    bool has_run = cudaDeviceSynchronize() == cudaSuccess;
    double device_seconds = now() - start;
    int rounds = 0;
    for (start = now(); now() - start < 0.1; rounds++) host();
    printf("device_s=%f host_s=%.9f\n", device_seconds, (now() - start) / rounds);
    return !(has_run && is_same());
}
