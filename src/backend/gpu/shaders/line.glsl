// Shared by the kernels that work along the last axis. A line is one run of elements along it. The first input is at
// binding 1.
#define PARAMS lap_line_params
#include "common.glsl"
#include "numbers.glsl"
#include "loop_nest.glsl"

layout(binding = 0) buffer y_block {
    uint y[];
};
INPUT(1, uint, x);

uvec3 line; // where this thread's line starts in the output and in each input

#define X(i) x[line.y + (i) * p.step[1]]
#define Y(i) y[line.x + (i) * p.step[0]]

// Gives each thread one of `size` places on a line, so that neighbours write side by side. False for a spare thread.
bool take_place(uint size, out uint place) {
    uint index = WORKGROUP * THREADS + THREAD;
    bool along = p.step[0] == 1;
    place = along ? index % size : index / p.nest.count;
    line = nest_at(along ? index / size : index % p.nest.count);
    return index < size * p.nest.count;
}
