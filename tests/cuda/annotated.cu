// A pool and permissions that NVTX describes. Each marked line is one finding. An argument picks other mistakes.
#include <nvtx3/nvToolsExtMemCudaRt.h>

__global__ void peek(int *to, int *from) {
    if (*from == 7) *to = 1; // finding: uninit-read
}

__global__ void fill(int *values) {
    values[threadIdx.x] = 1; // finding: out-of-bounds
}

static nvtxDomainHandle_t domain;

#define HEADER(T) NVTX_EXT_COMPATID_MEM, sizeof(T)

static void carve(nvtxMemHeapHandle_t heap, int *start, size_t bytes) {
    nvtxMemVirtualRangeDesc_t range{bytes, start};
    nvtxMemRegionsRegisterBatch_t batch{HEADER(batch), NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof range, &range};
    nvtxMemRegionsRegister(domain, &batch);
}

static void resize(int *start, size_t bytes) {
    nvtxMemVirtualRangeDesc_t range{bytes, start};
    nvtxMemRegionsResizeBatch_t batch{HEADER(batch), NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof range, &range};
    nvtxMemRegionsResize(domain, &batch);
}

static void give_back(int *start) {
    nvtxMemRegionRef_t region{start};
    nvtxMemRegionsUnregisterBatch_t batch{HEADER(batch), NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof region, &region};
    nvtxMemRegionsUnregister(domain, &batch);
}

static void permit(int *start, uint32_t flags) {
    nvtxMemPermissionsAssignRegionDesc_t rights{flags, NVTX_MEM_REGION_REF_TYPE_POINTER, {start}};
    nvtxMemPermissionsAssignBatch_t batch{HEADER(batch), 0, NVTX_MEM_PERMISSIONS_HANDLE_PROCESS_WIDE, 1, sizeof rights, &rights};
    nvtxMemPermissionsAssign(domain, &batch);
}

int main(int count, char **words) {
    int *pool;
    cudaMalloc(&pool, 1024);
    domain = nvtxDomainCreateA("pool");
    nvtxMemVirtualRangeDesc_t whole{1024, pool};
    nvtxMemHeapDesc_t description{
        HEADER(description), 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole};
    nvtxMemHeapHandle_t heap = nvtxMemHeapRegister(domain, &description);
    int *first = pool, *second = pool + 64;
    carve(heap, first, 16);
    carve(heap, second, 16);
    resize(first, 32);
    fill<<<1, 8>>>(first);
    permit(first, NVTX_MEM_PERMISSIONS_REGION_FLAGS_READ);
    peek<<<1, 1>>>(second, first);
    permit(first, NVTX_MEM_PERMISSIONS_REGION_FLAGS_RESET);
    fill<<<1, 8>>>(first);

    nvtxRangePushA("mistakes");
    switch (count > 1 ? words[1][0] : 'o') {
    case 'o':
        peek<<<1, 1>>>(first, second);
        fill<<<1, 9>>>(first);
        break;
    case 'p':
        permit(first, NVTX_MEM_PERMISSIONS_REGION_FLAGS_READ);
        resize(first, 64);
        fill<<<1, 1>>>(first + 15);
        break;
    case 'f':
        give_back(second);
        fill<<<1, 1>>>(second);
        break;
    case 'u':
        give_back(second);
        give_back(second);
        break;
    case 'g':
        fill<<<1, 1>>>(pool + 128);
    }
    nvtxRangePop();
    cudaDeviceSynchronize();
    nvtxMemHeapUnregister(domain, heap);
    cudaMemset(pool, 0, 1024);
    cudaFree(pool);
}
