// Built with a default stream for each thread. Its replay has the findings of its live run.
__global__ void set(int *out, int value) { *out = value; }

int main() {
    int *ordered, *raced, *unset, on_host;
    float time;
    cudaStream_t one, two;
    cudaEvent_t event;
    cudaMalloc(&ordered, 4), cudaMalloc(&raced, 4), cudaMalloc(&unset, 64);
    cudaStreamCreate(&one), cudaStreamCreate(&two), cudaEventCreate(&event);

    // Asking for the time is a wait.
    set<<<1, 1, 0, one>>>(ordered, 1);
    cudaEventRecord(event, one);
    while (cudaEventElapsedTime(&time, event, event)) {}
    set<<<1, 1, 0, two>>>(ordered, 2);

    // The rows do not fit their pitch, so this is refused and writes nothing.
    cudaMemset2D(unset, 4, 0, 8, 2);
    cudaMemcpy(&on_host, unset, 4, cudaMemcpyDeviceToHost);

    cudaMemsetAsync(raced, 0, 4, one);
    set<<<1, 1>>>(raced, 2);
    cudaFree(ordered), cudaFree(raced), cudaFree(unset);
    return 1;
}
