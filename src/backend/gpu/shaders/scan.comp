#version 450
// Prefix sum. Each thread of a team takes a run of the line, and starts from the sum of the runs before it.
#include "team.glsl"

void main() {
    if (!take_line()) return;
    uint run = (p.input_size + TEAM - 1) / TEAM, start = MEMBER * run, end = min(start + run, p.input_size), sum = 0;
    if (TEAM > 1) {
        for (uint i = start; i < end; i++) sum = plus(sum, X(i));
        posted[THREAD].x = sum;
        barrier();
        sum = 0;
        for (uint member = 0; member < THREAD; member++) sum = plus(sum, posted[member].x);
    }
    for (uint i = start; i < end; i++) Y(i) = sum = plus(sum, X(i));
}
