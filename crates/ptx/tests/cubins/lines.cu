// nvcc -cubin -arch=sm_80 -lineinfo lines.cu, in a folder named /kernels
__device__ void store(int *to) {
    *to = 1;
}

extern "C" __global__ void fill(int *values) {
    store(values + threadIdx.x);
}
