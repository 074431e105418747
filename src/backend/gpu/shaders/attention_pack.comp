#version 450
// Copies each token's queries and then its bias into one row of scratch memory. Attention with an explicit mask reads
// both through one binding, and so stays within the four that every device has. A thread copies one float.
#define PARAMS lap_attention_params
#include "common.glsl"

OUTPUT(0, float, y);
INPUT(1, float, query);
INPUT(2, float, bias);

void main() {
    uint index = WORKGROUP * THREADS + THREAD, token = index / p.y.stride, column = index % p.y.stride;
    if (token >= p.tokens) return;
    uint queries = p.heads * HEAD_SIZE, key = (column - queries) % p.y.head_stride;
    if (column < queries) y[p.y.offset + index] = query[at(p.query, token, column / HEAD_SIZE) + column % HEAD_SIZE];
    else if (key < p.rows) y[p.y.offset + index] = bias[at(p.bias, token, (column - queries) / p.y.head_stride) + key];
}
