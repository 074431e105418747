// The epilogue of a GEMM or GEMV: the LAP_THEN_ work that is done on its sums before they are stored. It takes a pair
// of quads, whose results belong together: the gate's and the up projection's, or the two sides of RoPE's pairs.
#define TWO_MATRICES
#include "matrix.glsl"
#include "position.glsl"
#include "store.glsl"

layout(constant_id = LAP_ROWS) const uint ROWS = 8;
layout(constant_id = LAP_TOKENS) const uint TOKENS = 1;
layout(constant_id = LAP_WIDE) const bool WIDE = false;

const uint PAIRS = ROWS / 8; // that a workgroup takes
const bool GATE = MODE == LAP_THEN_GATE || MODE == LAP_THEN_GATE_GELU;

OUTPUT(0, uvec2, y2);
OUTPUT(0, vec4, y4);
INPUT(4, float, other1); // the residual, or RoPE's table
INPUT(4, vec4, other4);

// The first (0) or second (1) quad of a pair. It may lie past the matrix's end.
uint quad_of(uint pair, uint side) {
    if (GATE) return pair;
    uint apart = MODE == LAP_THEN_ROPE_HALVES ? HEAD_SIZE / 8 : 1;
    return (pair / apart * 2 + side) * apart + pair % apart;
}

Tile fetch_side(uint pair, uint side, uint t) {
    return fetch_tile(GATE && side == 1, min(quad_of(pair, side), last_quad()), t);
}

vec4 fetch_other(uint start, uint column, uint end) {
    if (WIDE) return other4[(start + min(column, end - 4)) / 4];
    uvec4 indices = start + min(column + uvec4(0, 1, 2, 3), end - 1);
    return vec4(other1[indices.x], other1[indices.y], other1[indices.z], other1[indices.w]);
}

// Eight residuals, or four (cos, sin).
mat2x4 fetch_others(uint token, uint pair) {
    if (MODE == LAP_THEN_STORE || GATE) return mat2x4(0);
    bool adds = MODE == LAP_THEN_ADD;
    uint start = at(p.other, adds ? token : rope_row(token));
    uint column = adds ? pair * 8 : pair * 8 % HEAD_SIZE, end = adds ? p.rows : HEAD_SIZE;
    return mat2x4(fetch_other(start, column, end), fetch_other(start, column + 4, end));
}

mat2x4 finished(vec4 a, vec4 b, mat2x4 others) {
    if (GATE) return mat2x4(activate_gate(a) * b, b);
    if (MODE == LAP_THEN_ADD) return mat2x4(a, b) + others;
    if (MODE == LAP_THEN_ROPE_ADJACENT)
        return mat2x4(rotate(a.xy, others[0].xy), rotate(a.zw, others[0].zw), rotate(b.xy, others[1].xy),
                      rotate(b.zw, others[1].zw));
    if (MODE == LAP_THEN_ROPE_HALVES)
        return transpose(mat4x2(rotate(vec2(a.x, b.x), others[0].xy), rotate(vec2(a.y, b.y), others[0].zw),
                                rotate(vec2(a.z, b.z), others[1].xy), rotate(vec2(a.w, b.w), others[1].zw)));
    return mat2x4(a, b);
}

void store_quad(uint token, uint quad, vec4 values) {
    uint row = quad * 4;
    if (row >= p.rows) return;
    uint index = CACHE == LAP_NO_ELEMENT ? at(p.y, token) + row
                                         : at(p.y, slot_of(token), row / HEAD_SIZE) + row % HEAD_SIZE;
    if (WIDE && CACHE == LAP_ELEMENT_F16) {
        y2[index / 4] = uvec2(to_halves(values.xy), to_halves(values.zw));
    } else if (WIDE) {
        y4[index / 4] = values;
    } else if (CACHE != LAP_NO_ELEMENT) {
        store_pair(index, values.xy);
        store_pair(index + 2, values.zw);
    } else {
        [[unroll]] for (uint i = 0; i < 4; i++)
            if (row + i < p.rows) store(index + i, values[i]);
    }
}

void finish(uint token, uint pair, vec4 a, vec4 b, mat2x4 others) {
    mat2x4 result = finished(a, b, others);
    [[unroll]] for (uint side = 0; side < (GATE ? 1 : 2); side++) store_quad(token, quad_of(pair, side), result[side]);
}
