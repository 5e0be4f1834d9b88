// Moves particles that are structures of seven floats, in place, for eight launches.
// nvcc: -O2 -Xcompiler -fno-tree-vectorize
#include "timed.cuh"

constexpr int COUNT = 1 << 18, STEPS = 8;

struct Particle {
    float position[3], velocity[3], mass;
    Particle(float seed = 0) : position{seed, 1, 2}, velocity{1, seed, 3}, mass(2) {}
    bool operator==(const Particle &other) const { return position[1] == other.position[1]; }
    __host__ __device__ void move() {
        for (int axis = 0; axis < 3; axis++) position[axis] += velocity[axis] += mass;
    }
};

__global__ void move(Particle *all) { all[blockIdx.x * blockDim.x + threadIdx.x].move(); }

int main() {
    auto first = random_values<Particle>(COUNT, 100), want = first;
    OnDevice all(first);
    auto on_host = [&] {
        want = first;
        for (int step = 0; step < STEPS; step++)
            for (Particle &particle : want) particle.move();
    };
    return compare([&] { for (int step = 0; step < STEPS; step++) move<<<COUNT / 256, 256>>>(all.data); }, on_host,
                   [&] { return all.values() == want; });
}
