#include <cstdio>

// A packet is a byte for its type, and then its length.
__global__ void show_length(const char *packet) {
    int length = *(const int *)(packet + 1); // finding: misaligned // fix: int length; memcpy(&length, packet + 1, 4);
    printf("the length is %d\n", length);
}

int main() {
    const char packet[8] = {1, 42};
    char *on_device;
    cudaMalloc(&on_device, sizeof packet);
    cudaMemcpy(on_device, packet, sizeof packet, cudaMemcpyHostToDevice);
    show_length<<<1, 1>>>(on_device);
    cudaFree(on_device);
}
