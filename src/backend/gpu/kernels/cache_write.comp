#version 450
// A thread copies two neighbours.
#define PARAMS lap_row_params
#include "common.glsl"
#include "position.glsl"
#include "store.glsl"

INPUT(1, float, x);

void main() {
    uint index = GROUP * THREADS + THREAD, pairs = p.size / 2;
    uint column = index % pairs * 2, head = index / pairs % p.heads, token = index / pairs / p.heads;
    if (token >= p.rows) return;
    uint from = at(p.x, token, head) + column;
    store_pair(at(p.y, first_position() + token, head) + column, vec2(x[from], x[from + 1]));
}
