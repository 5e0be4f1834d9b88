#include <cstdio>

__global__ void add(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] += x[i]; // finding: out-of-bounds // fix: if (i < n) y[i] += x[i];
}

int main() {
    const int n = 1000;
    float *x, *y;
    cudaMallocManaged(&x, n * sizeof(float));
    cudaMallocManaged(&y, n * sizeof(float));
    for (int i = 0; i < n; i++) x[i] = 1, y[i] = 2;
    add<<<(n + 255) / 256, 256>>>(x, y, n);
    cudaDeviceSynchronize();
    printf("the last sum is %g\n", y[n - 1]);
    cudaFree(x);
    cudaFree(y);
}
