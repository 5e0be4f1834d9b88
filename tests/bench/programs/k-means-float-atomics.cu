// One round of k-means: each point finds its nearest centre, and adds itself to that centre's sums.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

constexpr int POINTS = 1 << 17, CENTRES = 32, AXES = 8;

__host__ __device__ int nearest(const float *point, const float *centres) {
    int best = 0;
    float least = INFINITY;
    for (int centre = 0; centre < CENTRES; centre++) {
        float distance = 0;
        for (int axis = 0; axis < AXES; axis++) {
            float difference = point[axis] - centres[centre * AXES + axis];
            distance += difference * difference;
        }
        if (distance < least) least = distance, best = centre;
    }
    return best;
}

__global__ void assign(const float *points, float *sums) {
    const float *point = points + (blockIdx.x * blockDim.x + threadIdx.x) * AXES;
    int centre = nearest(point, points);
    for (int axis = 0; axis < AXES; axis++) atomicAdd(&sums[centre * AXES + axis], point[axis]);
}

int main() {
    auto values = random_values<float>(POINTS * AXES, 16);
    std::vector<float> want(CENTRES * AXES);
    OnDevice points(values), sums(want);
    auto on_host = [&] {
        want.assign(want.size(), 0);
        for (float *point = values.data(); point != values.data() + values.size(); point += AXES)
            for (int axis = 0, centre = nearest(point, values.data()); axis < AXES; axis++) want[centre * AXES + axis] += point[axis];
    };
    return compare([&] { assign<<<POINTS / 128, 128>>>(points.data, sums.data); }, on_host, [&] { return sums.values() == want; });
}
