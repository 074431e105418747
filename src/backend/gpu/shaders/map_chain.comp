#version 450
// A chain of maps. A thread computes four neighbours in the output.
#define PARAMS lap_chain_map_params
#include "common.glsl"
#include "numbers.glsl"
#include "chain.glsl"

void main() {
    uint index = WORKGROUP * THREADS + THREAD;
    if (index >= p.count) return;
    uint quads = (p.size[0] + 3) / 4, first = index % quads * 4, count = p.size[0] - first;
    uvec3 place = uvec3(p.offset[0] + first, p.offset[1] + first * p.step[0], p.offset[2] + first * p.step[1]);
    index /= quads;
    [[unroll]] for (uint axis = 0; axis < LAP_CHAIN_AXES - 1; axis++) {
        if (index == 0) break;
        uint own = axis < LAP_CHAIN_AXES - 2 ? index % p.size[axis + 1] : index;
        if (axis < LAP_CHAIN_AXES - 2) index /= p.size[axis + 1];
        place += own * uvec3(p.stride[3 * axis], p.stride[3 * axis + 1], p.stride[3 * axis + 2]);
    }
    store_numbers(place.x, count, run_chain(load_numbers(IN, place.y, p.step[0], count), other_at(place.z, p.step[1], count)));
}
