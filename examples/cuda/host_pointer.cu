#include <cstdio>

__global__ void fill(int *values) {
    values[threadIdx.x] = 7; // finding: host-pointer
}

int main() {
    int on_host[32] = {}, *on_device;
    cudaMalloc(&on_device, sizeof on_host);
    cudaMemcpy(on_device, on_host, sizeof on_host, cudaMemcpyHostToDevice);
    fill<<<1, 32>>>(on_host); // fix: fill<<<1, 32>>>(on_device);
    cudaMemcpy(on_host, on_device, sizeof on_host, cudaMemcpyDeviceToHost);
    printf("the first is %d\n", on_host[0]);
    cudaFree(on_device);
}
