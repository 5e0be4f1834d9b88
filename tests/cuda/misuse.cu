// Each marked line is one finding.
#include <cassert>

__constant__ int table[4];

namespace app {
template <class T> __global__ void set(T *values) {
    values[threadIdx.x] = 1;
}
}
static __global__ void idle() {}

int main() {
    int *values, *pinned, on_host[8] = {};
    cudaMalloc(&values, 16);
    cudaMallocHost(&pinned, 16);
    app::set<<<1, 2048>>>(values); // finding: api-error
    assert(cudaGetLastError() == cudaErrorInvalidConfiguration);
    idle<<<0, 1>>>(); // finding: api-error
    assert(cudaMemcpyToSymbol("table", on_host, 16) == cudaErrorInvalidSymbol); // finding: api-error
    cudaMemcpyToSymbol(table, on_host, 16, 4); // finding: out-of-bounds
    cudaMemcpy(values, on_host, 16, cudaMemcpyDeviceToHost); // finding: api-error
    cudaMemcpy(on_host, values, 16, cudaMemcpyDeviceToHost); // finding: uninit-copy
    cudaFree(pinned); // finding: invalid-free
    cudaFreeHost(pinned);

    char *small = new char[4];
    cudaHostRegister(small, 16, 0);
    cudaMemcpy(values, small, 16, cudaMemcpyHostToDevice); // finding: host-overflow
    cudaHostUnregister(small);

    cudaStream_t stream;
    cudaEvent_t event;
    cudaStreamCreate(&stream);
    cudaEventCreate(&event);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaEventQuery(event); // finding: api-error
    cudaGraph_t graph;
    cudaStreamEndCapture(stream, &graph);
    cudaFree(values);
}
