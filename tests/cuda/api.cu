// A correct program that uses each part of the runtime, and checks what comes back against NVIDIA's headers.
#include <cassert>
#include <cooperative_groups.h>
#include <cstring>
#include <cuda.h>
#include <thread>
#define OK(call) assert((call) == cudaSuccess)

__constant__ int table[4];
__device__ int counter = 5;
__managed__ int shared_with_host = 1;

namespace app {
template <class T> __global__ void add(T *values, T step) { values[threadIdx.x] += step; }
}
static __global__ void use_symbols() { counter += table[3], shared_with_host *= 3; }
__global__ void in_two_phases(int *values) {
    values[blockIdx.x] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    values[4 + blockIdx.x] = values[3 - blockIdx.x];
}

int first(int *on_device) {
    int value;
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy(&value, on_device, 4, cudaMemcpyDefault));
    return value;
}

void devices() {
    int count, value;
    cudaDeviceProp it;
    OK(cudaGetDeviceCount(&count));
    OK(cudaGetDeviceProperties(&it, count - 1));
    assert(strstr(it.name, "gpucheck") && it.major == 8 && it.warpSize == 32 && it.totalGlobalMem == 80ull << 30);
    assert(it.multiProcessorCount == 108 && it.maxGridSize[1] == 65535 && it.sharedMemPerBlockOptin == 163 << 10);
    assert(it.surfaceAlignment == 512 && it.reservedSharedMemPerBlock == 1024 && it.memoryPoolsSupported);
    assert(cudaGetDeviceProperties(&it, count) == cudaErrorInvalidDevice);
    assert(cudaPeekAtLastError() == cudaErrorInvalidDevice && cudaGetLastError() && !cudaGetLastError());
    assert(!strcmp(cudaGetErrorName(cudaErrorMemoryAllocation), "cudaErrorMemoryAllocation"));
    assert(!strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory"));

    cudaFuncAttributes kernel;
    OK(cudaFuncGetAttributes(&kernel, app::add<int>));
    assert(kernel.maxThreadsPerBlock == 1024 && kernel.ptxVersion >= 75 && kernel.sharedSizeBytes == 0);
    OK(cudaOccupancyMaxPotentialBlockSize(&count, &value, app::add<int>));
    assert(value == 1024 && count == 216);
}

void memory() {
    int *managed, *pinned, *nothing, rows[2][3] = {{1, 2, 3}, {4, 5, 6}}, back[2][3];
    cudaPointerAttributes about;
    OK(cudaMalloc(&nothing, 0));
    OK(cudaMallocManaged(&managed, 8));
    OK(cudaMallocHost(&pinned, 8));
    OK(cudaMemPrefetchAsync(managed, 8, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0));
    auto kind = [&](void *pointer) { return OK(cudaPointerGetAttributes(&about, pointer)), about.type; };
    assert(!nothing && kind(managed) == cudaMemoryTypeManaged && kind(pinned) == cudaMemoryTypeHost && !kind(rows));

    cudaPitchedPtr volume;
    OK(cudaMalloc3D(&volume, {12, 2, 2}));
    OK(cudaMemset3D(volume, 0, {12, 2, 2}));
    OK(cudaMemcpy2D(volume.ptr, volume.pitch, rows, 12, 12, 2, cudaMemcpyHostToDevice));
    cudaMemcpy3DParms copy = {0, {0, 1, 0}, volume, 0, {}, {back, 12, 12, 1}, {12, 1, 2}, cudaMemcpyDeviceToHost};
    OK(cudaMemcpy3D(&copy));
    assert(kind(volume.ptr) == cudaMemoryTypeDevice && back[0][2] == 6 && back[1][0] == 0);
    OK(cudaFree(volume.ptr));
    OK(cudaFree(managed));
    OK(cudaFreeHost(pinned));
}

void symbols() {
    int value = 30, before = shared_with_host;
    OK(cudaMemcpyToSymbol(table, &value, 4, 12));
    use_symbols<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&value, counter, 4));
    assert(value == 35 && shared_with_host == 3 * before);
}

void streams_and_graphs() {
    int *values, step = 100;
    float time;
    cudaStream_t one, two;
    cudaEvent_t start, done;
    OK(cudaStreamCreate(&one));
    OK(cudaStreamCreateWithFlags(&two, cudaStreamNonBlocking));
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&done));
    OK(cudaEventRecord(start, one));
    OK(cudaMallocAsync(&values, 32, one));
    OK(cudaMemsetAsync(values, 0, 32, one));
    OK(cudaEventRecord(done, one));
    OK(cudaStreamWaitEvent(two, done));
    app::add<<<1, 8, 0, two>>>(values, 1);
    OK(cudaLaunchHostFunc(two, [](void *step) { *(int *)step = 10; }, &step));
    assert(first(values) == 1 && step == 10 && !cudaEventElapsedTime(&time, start, done) && time > 0);

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t root, added;
    size_t count = 1;
    void *arguments[] = {&values, &step};
    OK(cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal));
    app::add<<<1, 8, 0, one>>>(values, 100);
    OK(cudaStreamEndCapture(one, &graph));
    OK(cudaGraphGetNodes(graph, &root, &count));
    cudaKernelNodeParams node = {(void *)app::add<int>, 1, 8, 0, arguments};
    OK(cudaGraphAddKernelNode(&added, graph, nullptr, 0, &node));
    OK(cudaGraphAddDependencies(graph, &root, &added, nullptr, 1));
    OK(cudaGraphInstantiate(&executable, graph));
    for (int i = 0; i < 2; i++) OK(cudaGraphLaunch(executable, one));
    assert(first(values) == 221);

    std::thread([&] {
        cudaLaunchConfig_t config = {1, 8};
        OK(cudaLaunchKernelEx(&config, app::add<int>, values, 1));
    }).join();
    assert(first(values) == 222);
    OK(cudaLaunchCooperativeKernel(in_two_phases, 4, 1, arguments));
    assert(first(values + 4) == 3);
    // The driver's calls work in the runtime's context.
    assert(!cuMemsetD32((CUdeviceptr)values, 9, 1) && first(values) == 9);
    OK(cudaFreeAsync(values, one));
}

void a_cooperative_node_takes_new_arguments(int *values) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t root;
    size_t count = 1;
    void *arguments[] = {&values};
    cudaKernelNodeParams node = {(void *)in_two_phases, 4, 1, 0, arguments};
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaLaunchCooperativeKernel(in_two_phases, 4, 1, arguments, 0, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphGetNodes(graph, &root, &count));
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphExecKernelNodeSetParams(executable, root, &node));
    OK(cudaGraphLaunch(executable, stream));
    assert(first(values + 4) == 3);
}

int main() {
    int *outlives_resets;
    OK(cudaMallocAsync(&outlives_resets, 32, 0));
    for (int round = 0; round < 2; round++) {
        devices(), memory(), symbols(), streams_and_graphs();
        a_cooperative_node_takes_new_arguments(outlives_resets);
        OK(cudaGetLastError());
        OK(cudaDeviceReset());
    }
    OK(cudaFree(outlives_resets));
}
