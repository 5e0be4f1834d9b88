#include <cuda_runtime.h>

void launch_scale(float *values, int count);

int main() {
    float *values, first = 0;
    cudaMalloc(&values, 100 * sizeof(float));
    launch_scale(values, 100);
    cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost);
    cudaFree(values);
    return first != 2;
}
