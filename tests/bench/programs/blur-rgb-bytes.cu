// A 3 by 3 box blur of an image with three bytes to a pixel.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

constexpr int SIDE = 1024;

__host__ __device__ void blur_pixel(const unsigned char *in, unsigned char *out, int x, int y) {
    for (int channel = 0; channel < 3; channel++) {
        int sum = 0;
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -1; dx <= 1; dx++) sum += in[(((y + dy) & (SIDE - 1)) * SIDE + ((x + dx) & (SIDE - 1))) * 3 + channel];
        out[(y * SIDE + x) * 3 + channel] = sum / 9;
    }
}

__global__ void blur(const unsigned char *in, unsigned char *out) {
    blur_pixel(in, out, blockIdx.x * 32 + threadIdx.x, blockIdx.y * 8 + threadIdx.y);
}

int main() {
    auto image = random_values<unsigned char>(SIDE * SIDE * 3, 256), want = image;
    OnDevice in(image);
    OnDevice<unsigned char> out(image.size());
    return compare([&] { blur<<<dim3(SIDE / 32, SIDE / 8), dim3(32, 8)>>>(in.data, out.data); },
                   [&] { for (int i = 0; i < SIDE * SIDE; i++) blur_pixel(image.data(), want.data(), i % SIDE, i / SIDE); },
                   [&] { return out.values() == want; });
}
