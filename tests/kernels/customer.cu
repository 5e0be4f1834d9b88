extern "C" __global__ void scale(float *data, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] *= 2;
}

extern "C" __global__ void gather(const int *index, const float *table, float *out) {
    out[threadIdx.x] = table[index[threadIdx.x]];
}

extern "C" __global__ void follow(float **tables, float *out) {
    out[threadIdx.x] = tables[0][threadIdx.x];
}

extern "C" __global__ void far(float *base, int first) {
    base[first + threadIdx.x] = 0;
}

extern "C" __global__ void append(int *count, float *out) {
    out[atomicAdd(count, 1)] = 1;
}
