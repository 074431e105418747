#version 450
// A thread copies one element.
#include "line.glsl"

INPUT(2, int, indices);

void main() {
    uint i;
    if (take_place(p.output_size, i)) Y(i) = X(clamp(indices[line.z + i * p.step[2]], 0, int(p.input_size) - 1));
}
