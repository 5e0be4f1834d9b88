#include <cstdio>
#include <vector>

// c is rows by columns, a is rows by inner, and b is inner by columns.
__global__ void multiply(const float *a, const float *b, float *c, int rows, int inner, int columns) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows || column >= columns) return;
    float sum = 0;
    for (int k = 0; k < inner; k++) {
        float left = a[row * columns + k]; // finding: out-of-bounds // fix: float left = a[row * inner + k];
        sum += left * b[k * columns + column];
    }
    c[row * columns + column] = sum;
}

int main() {
    const int rows = 20, inner = 10, columns = 30;
    std::vector<float> ones(rows * columns, 1), result(rows * columns);
    float *a, *b, *c;
    cudaMalloc(&a, rows * inner * sizeof(float));
    cudaMalloc(&b, inner * columns * sizeof(float));
    cudaMalloc(&c, rows * columns * sizeof(float));
    cudaMemcpy(a, ones.data(), rows * inner * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemcpy(b, ones.data(), inner * columns * sizeof(float), cudaMemcpyHostToDevice);
    multiply<<<dim3(2, 2), dim3(16, 16)>>>(a, b, c, rows, inner, columns);
    cudaMemcpy(result.data(), c, rows * columns * sizeof(float), cudaMemcpyDeviceToHost);
    printf("the first element is %g\n", result[0]);
    cudaFree(a);
    cudaFree(b);
    cudaFree(c);
}
