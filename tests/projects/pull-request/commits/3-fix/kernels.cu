extern "C" __global__ void reverse(int *data) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 0;
    __syncthreads();
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = tile[63 - threadIdx.x];
    if (tile[0] == 7)
        atomicAdd(data, 1);
}

extern "C" __global__ void clear(int *data) {
    data[threadIdx.x] = 0;
}

extern "C" __global__ void spare(int *data) {
    data[0] = 1;
}
