#include <cstdio>

__global__ void square(float *values) {
    values[threadIdx.x] *= values[threadIdx.x];
}

int main() {
    float *values;
    cudaMallocManaged(&values, 100 * sizeof(float)); // finding: leak
    for (int i = 0; i < 100; i++) values[i] = i;
    square<<<1, 100>>>(values);
    cudaDeviceSynchronize();
    printf("9 squared is %g\n", values[9]);
    cudaDeviceReset(); // fix: cudaFree(values); cudaDeviceReset();
}
