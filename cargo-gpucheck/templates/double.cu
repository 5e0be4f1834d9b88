// After a change: nvcc -ptx -lineinfo -arch=compute_75 double.cu
extern "C" __global__ void double_each(int *data, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] *= 2;
}
