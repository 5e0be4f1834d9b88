template <class T> __global__ void fill(T *values) {
    values[threadIdx.x] = 7;
}

extern "C" int fill_eight(int threads) {
    int *values, first;
    cudaMalloc(&values, 8 * sizeof(int));
    fill<<<1, threads>>>(values);
    cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost);
    cudaFree(values);
    return first;
}
