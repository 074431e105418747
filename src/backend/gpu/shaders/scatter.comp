#version 450
// A thread copies one element. With MODE it adds up a whole line, so that the sums need no atomics and keep their order.
#include "line.glsl"

INPUT(2, int, indices);

uint target(uint i) {
    return clamp(indices[line.z + i * p.step[2]], 0, int(p.output_size) - 1);
}

void main() {
    uint i;
    if (!take_place(MODE != 0 ? 1 : p.input_size, i)) return;
    if (MODE == 0) Y(target(i)) = X(i);
    for (; MODE != 0 && i < p.input_size; i++) Y(target(i)) = plus(Y(target(i)), X(i));
}
