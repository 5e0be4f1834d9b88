#include <cstdio>

__global__ void count(float *values) {
    values[threadIdx.x] = threadIdx.x;
}

int main() {
    const int n = 64;
    float *on_device;
    cudaMalloc(&on_device, n * sizeof(float));
    count<<<1, n>>>(on_device);
    float *on_host = new float(n); // fix: float *on_host = new float[n];
    cudaMemcpy(on_host, on_device, n * sizeof(float), cudaMemcpyDeviceToHost); // finding: host-overflow
    printf("the first is %g\n", on_host[0]);
    cudaFree(on_device);
}
