extern "C" __global__ void reverse(int *data) {
    data[threadIdx.x] += 1;
}

extern "C" __global__ void clear(int *data) {
    data[threadIdx.x] = 0;
}
