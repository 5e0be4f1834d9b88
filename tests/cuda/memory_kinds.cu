// Each marked line is one finding, in memory that has rules of its own.
#include <thrust/complex.h>

extern "C" int curandCreateGeneratorHost(void **generator, int type);
extern "C" int curandGenerateUniform(void *generator, float *to, size_t count);
extern "C" int curandDestroyGenerator(void *generator);

__global__ void allocate(int **place) {
    *place = (int *)malloc(4);
    **place = 1;
}
__global__ void release(int **place) { free(*place); }
__global__ void clamp(int *values) {
    if (*values > 5) *values = 5; // finding: uninit-read
}
__global__ void read_byte(unsigned char *byte, int *out) { *out = *byte; }
__global__ void set(int *out, int value) {
    *out = value; // finding: stream-race
}

// Its name holds Thrust's, but it is the user's own.
template <class T> __attribute__((noinline)) void fetch(int *from) {
    int pair[2];
    cudaMemcpy(pair, from, 8, cudaMemcpyDeviceToHost); // finding: uninit-copy
}

int main() {
    int *values, *managed, *on_heap, **place, on_host;
    cudaMalloc(&values, 64);
    cudaMalloc(&place, 8);
    cudaMallocManaged(&managed, 8);
    cudaMemcpy(managed, values + 8, 8, cudaMemcpyDefault);
    clamp<<<1, 1>>>(managed);

    for (int value = 0; value < 256; value++) {
        unsigned char *byte;
        cudaMallocManaged(&byte, 1);
        *byte = value;
        read_byte<<<1, 1>>>(byte, values);
        cudaFree(byte);
    }

    cudaStream_t one, two;
    void *generator;
    float number;
    cudaStreamCreate(&one);
    cudaStreamCreate(&two);
    curandCreateGeneratorHost(&generator, 100);
    set<<<1, 1, 0, one>>>(values, 1);
    curandGenerateUniform(generator, &number, 1);
    set<<<1, 1, 0, two>>>(values, 2);
    curandDestroyGenerator(generator);

    fetch<thrust::complex<float>>(values);

    allocate<<<1, 1>>>(place);
    cudaMemcpy(&on_heap, place, 8, cudaMemcpyDeviceToHost);
    cudaMemcpy(&on_host, on_heap, 4, cudaMemcpyDeviceToHost); // finding: invalid-pointer
    release<<<1, 1>>>(place);
    cudaFree(values), cudaFree(place), cudaFree(managed);
}
