#version 450
// Each thread copies one word.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer A { uint a[]; };
layout(binding = 1) writeonly buffer B { uint b[]; };

void main() {
    b[gl_GlobalInvocationID.x] = a[gl_GlobalInvocationID.x];
}
