__device__ float twice(float value);

__global__ void scale(float *values, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= count) values[i] = twice(1.0f);
}

void launch_scale(float *values, int count) {
    scale<<<1, 128>>>(values, count);
}
