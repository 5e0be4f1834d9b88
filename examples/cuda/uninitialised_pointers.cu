#include <cstdio>

__global__ void add(int a, int b, int *sum) {
    printf("adding %d and %d\n", a, b);
    *sum = a + b; // finding: invalid-pointer
}

struct Buffers {
    int *sum, *spare;
};

int main() {
    Buffers *buffers = new Buffers;
    cudaMallocManaged(&buffers->spare, sizeof(int)); // fix: cudaMallocManaged(&buffers->sum, sizeof(int));
    add<<<1, 1>>>(2, 7, buffers->sum);
    cudaDeviceSynchronize();
    cudaFree(buffers->spare); // fix: cudaFree(buffers->sum);
    delete buffers;
}
