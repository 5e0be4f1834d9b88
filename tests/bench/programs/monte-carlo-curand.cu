// Each of 16,384 threads seeds a cuRAND sequence of its own, which reads a large table, and draws from it.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

#define QUALIFIERS static __forceinline__ __host__ __device__
#include <curand_kernel.h>

constexpr int THREADS = 16384, DRAWS = 64;

__host__ __device__ unsigned hits(int sequence) {
    curandState state;
    curand_init(1234, sequence, 0, &state);
    unsigned count = 0;
    for (int draw = 0; draw < DRAWS; draw++) count += curand(&state) % 7 == 0;
    return count;
}

__global__ void estimate(unsigned *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = hits(i);
}

int main() {
    std::vector<unsigned> want(THREADS);
    OnDevice<unsigned> out(THREADS);
    return compare([&] { estimate<<<THREADS / 256, 256>>>(out.data); }, [&] { for (int i = 0; i < THREADS; i++) want[i] = hits(i); },
                   [&] { return out.values() == want; });
}
