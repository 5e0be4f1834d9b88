extern "C" __global__ void reverse(int *data) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 0;
    __syncthreads();
    tile[threadIdx.x] = data[threadIdx.x];
    data[threadIdx.x] = tile[63 - threadIdx.x];
}

extern "C" __global__ void clear(int *data) {
    data[threadIdx.x] = 0;
}
