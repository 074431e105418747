#version 450
// Rotary position embedding. A thread rotates one pair of elements.
#define PARAMS lap_row_params
#include "common.glsl"
#include "position.glsl"

OUTPUT(0, float, y);
INPUT(1, float, x);
INPUT(2, float, table);

void main() {
    uint index = WORKGROUP * THREADS + THREAD, pairs = p.size / 2;
    uint pair = index % pairs, head = index / pairs % p.heads, token = index / pairs / p.heads;
    if (token >= p.rows) return;
    uvec2 columns = MODE == LAP_THEN_ROPE_HALVES ? uvec2(pair, pair + pairs) : pair * 2 + uvec2(0, 1);
    uvec2 from = at(p.x, token, head) + columns, to = at(p.y, token, head) + columns;
    uint angle = at(p.other, rope_row(token)) + pair * 2;
    vec2 turned = rotate(vec2(x[from.x], x[from.y]), vec2(table[angle], table[angle + 1]));
    y[to.x] = turned.x;
    y[to.y] = turned.y;
}
