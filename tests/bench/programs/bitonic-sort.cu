// Sorts in place, with a launch for each of 153 steps.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

constexpr unsigned COUNT = 1 << 17;

__host__ __device__ void order_pair(unsigned *keys, unsigned i, unsigned distance, unsigned run) {
    unsigned other = i ^ distance;
    if (other < i) return;
    unsigned a = keys[i], b = keys[other];
    if ((a > b) == !(i & run)) keys[i] = b, keys[other] = a;
}

__global__ void step(unsigned *keys, unsigned distance, unsigned run) {
    order_pair(keys, blockIdx.x * blockDim.x + threadIdx.x, distance, run);
}

template <class Step> void each_step(Step step) {
    for (unsigned run = 2; run <= COUNT; run *= 2)
        for (unsigned distance = run / 2; distance; distance /= 2) step(distance, run);
}

int main() {
    auto first = random_values<unsigned>(COUNT, 1 << 30), want = first;
    OnDevice keys(first);
    auto on_host = [&](unsigned distance, unsigned run) { for (unsigned i = 0; i < COUNT; i++) order_pair(want.data(), i, distance, run); };
    return compare([&] { each_step([&](unsigned distance, unsigned run) { step<<<COUNT / 512, 512>>>(keys.data, distance, run); }); },
                   [&] { want = first, each_step(on_host); }, [&] { return keys.values() == want; });
}
