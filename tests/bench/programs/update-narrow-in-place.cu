// Updates 16 MiB of bytes and 16 MiB of 2-byte numbers in place, one element to a thread.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

constexpr int BYTES = 16 << 20;

template <class T> __global__ void invert(T *values) { values[blockIdx.x * blockDim.x + threadIdx.x] ^= 0x55; }

int main() {
    auto bytes = random_values<unsigned char>(BYTES, 256);
    auto shorts = random_values<unsigned short>(BYTES / 2, 65536);
    OnDevice on_bytes(bytes);
    OnDevice on_shorts(shorts);
    auto on_device = [&] {
        invert<<<BYTES / 256, 256>>>(on_bytes.data);
        invert<<<BYTES / 512, 256>>>(on_shorts.data);
    };
    bool is_inverted = false;
    auto on_host = [&] {
        for (auto &value : bytes) value ^= 0x55;
        for (auto &value : shorts) value ^= 0x55;
        is_inverted = !is_inverted;
    };
    return compare(on_device, on_host, [&] {
        if (!is_inverted) on_host();
        return on_bytes.values() == bytes && on_shorts.values() == shorts;
    });
}
