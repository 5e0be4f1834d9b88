// A million threads each add to one of 1,024 counters, with the sequentially consistent order that is the default.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

#include <cuda/atomic>

constexpr int THREADS = 1 << 20, COUNTERS = 1024;

__global__ void tally(const int *keys, int *counts) {
    cuda::atomic_ref<int>(counts[keys[blockIdx.x * blockDim.x + threadIdx.x]]) += 1;
}

int main() {
    auto values = random_values<int>(THREADS, COUNTERS);
    std::vector<int> want(COUNTERS);
    OnDevice keys(values), counts(want);
    auto on_host = [&] {
        want.assign(COUNTERS, 0);
        for (int key : values) want[key]++;
    };
    return compare([&] { tally<<<THREADS / 256, 256>>>(keys.data, counts.data); }, on_host, [&] { return counts.values() == want; });
}
