// Keeps the odd numbers with cub::DeviceSelect, which scans with a look-back.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

#include <cub/device/device_select.cuh>

constexpr int COUNT = 1 << 22;

struct IsOdd {
    __host__ __device__ bool operator()(int value) const { return value & 1; }
};

int main() {
    auto values = random_values<int>(COUNT, 1000);
    std::vector<int> want(COUNT);
    OnDevice in(values), out(want);
    OnDevice<int> kept(1);
    size_t bytes = 0;
    cub::DeviceSelect::If(nullptr, bytes, in.data, out.data, kept.data, COUNT, IsOdd());
    OnDevice<char> storage(bytes);
    return compare([&] { cub::DeviceSelect::If(storage.data, bytes, in.data, out.data, kept.data, COUNT, IsOdd()); },
                   [&] { std::copy_if(values.begin(), values.end(), want.begin(), IsOdd()); }, [&] { return out.values() == want; });
}
