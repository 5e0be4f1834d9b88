// Twenty sweeps of a three-point average over doubles in managed memory.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

constexpr int COUNT = 1 << 19, SWEEPS = 20;

__host__ __device__ void relax(const double *from, double *to, int i) {
    to[i] = i == 0 || i == COUNT - 1 ? from[i] : (from[i - 1] + from[i] + from[i + 1]) / 4;
}

__global__ void sweep(const double *from, double *to) { relax(from, to, blockIdx.x * blockDim.x + threadIdx.x); }

int main() {
    auto first = random_values<double>(COUNT, 1000), want = first, spare = first;
    double *both[2];
    for (double *&values : both) cudaMallocManaged(&values, COUNT * sizeof(double));
    std::copy(first.begin(), first.end(), both[0]);
    auto on_host = [&] {
        want = first;
        for (int round = 0; round < SWEEPS; round++, want.swap(spare))
            for (int i = 0; i < COUNT; i++) relax(want.data(), spare.data(), i);
    };
    int code = compare([&] { for (int round = 0; round < SWEEPS; round++) sweep<<<COUNT / 256, 256>>>(both[round % 2], both[1 - round % 2]); },
                       on_host, [&] { return std::equal(want.begin(), want.end(), both[0]); });
    for (double *values : both) cudaFree(values);
    return code;
}
