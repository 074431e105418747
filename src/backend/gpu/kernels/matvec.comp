#version 450
// A linear layer for few tokens. A workgroup's threads share the columns of one quad of rows.
// With FUSED it takes two quads, and can do the norm before the product and one of the LAP_THEN_ steps after.
// With SUBGROUP it adds up through subgroups.
#ifdef SUBGROUP
#extension GL_KHR_shader_subgroup_arithmetic : require
#endif
#ifdef FUSED
#define TWO_MATRICES
#endif
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "matrix.glsl"
#include "store.glsl"

ROW_READER(x, 1)

// The rows' sums, and the sum of the activations' squares for the norm.
struct Sums {
    vec4 a, b;
    float squares;
};

Sums add(Sums one, Sums other) {
    return Sums(one.a + other.a, one.b + other.b, one.squares + other.squares);
}

// Gives the workgroup's total to its first thread.
#ifdef SUBGROUP
shared Sums partial[THREADS / 4];

Sums total(Sums own) {
    own = Sums(subgroupAdd(own.a), subgroupAdd(own.b), subgroupAdd(own.squares));
    if (subgroupElect()) partial[gl_SubgroupID] = own;
    barrier();
    if (THREAD != 0) return own;
    own = partial[0];
    for (uint i = 1; i < gl_NumSubgroups; i++) own = add(own, partial[i]);
    return own;
}
#else
shared Sums partial[THREADS];

Sums total(Sums own) {
    for (uint active_half = THREADS / 2; active_half > 0; active_half /= 2) {
        if (THREAD >= active_half && THREAD < 2 * active_half) partial[THREAD] = own;
        barrier();
        if (THREAD < active_half) own = add(own, partial[THREAD + active_half]);
    }
    return own;
}
#endif

void store_quad(uint token, uint quad, vec4 values) {
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (quad * 4 + i < p.rows) store(at(p.y, token) + quad * 4 + i, values[i]);
}

#ifndef FUSED

void main() {
    uint token = GROUP % p.tokens, quad = GROUP / p.tokens, start = at(p.x, token);
    Sums sums = Sums(vec4(0), vec4(0), 0);
    for (uint t = THREAD; t < TILES; t += THREADS)
        sums.a += tile_dot(fetch_tile(false, quad, t), x(start, t * 8), x(start, t * 8 + 4));
    sums = total(sums);
    if (THREAD == 0) store_quad(token, quad, sums.a);
}

#else

#include "position.glsl"

layout(constant_id = LAP_NORM) const bool NORM = false;
layout(constant_id = LAP_FEW_REGISTERS) const bool FEW_REGISTERS = false;
const bool GATE = MODE == LAP_THEN_GATE;

INPUT(4, float, other); // the residual, or RoPE's table
ROW_READER(norm_weight, 5)

// Two quads whose results belong together.
uvec2 pick_quads(uint pair) {
    if (GATE) return uvec2(pair);
    uint apart = MODE == LAP_THEN_ROPE_HALVES ? HEAD_SIZE / 8 : 1;
    return pair / apart * apart * 2 + pair % apart + uvec2(0, apart);
}

// The eight floats that the step after the product needs: residuals, or four (cos, sin).
mat2x4 fetch_others(uint token, uvec2 quads) {
    mat2x4 result = mat2x4(0);
    if (MODE == LAP_THEN_STORE || GATE) return result;
    uint column = quads.x * 4 % HEAD_SIZE * (MODE == LAP_THEN_ROPE_HALVES ? 2 : 1);
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint index = MODE == LAP_THEN_ADD ? at(p.other, token) + min(quads.x * 4 + i, p.rows - 1)
                                          : at(p.other, rope_row(token)) + column + i;
        result[i / 4][i % 4] = other[index];
    }
    return result;
}

mat2x4 finish(vec4 a, vec4 b, mat2x4 others) {
    if (GATE) return mat2x4(silu(a) * b, b);
    if (MODE == LAP_THEN_ADD) return mat2x4(a, b) + others;
    if (MODE == LAP_THEN_ROPE_ADJACENT)
        return mat2x4(rotate(a.xy, others[0].xy), rotate(a.zw, others[0].zw), rotate(b.xy, others[1].xy),
                      rotate(b.zw, others[1].zw));
    if (MODE == LAP_THEN_ROPE_HALVES)
        return transpose(mat4x2(rotate(vec2(a.x, b.x), others[0].xy), rotate(vec2(a.y, b.y), others[0].zw),
                                rotate(vec2(a.z, b.z), others[1].xy), rotate(vec2(a.w, b.w), others[1].zw)));
    return mat2x4(a, b);
}

void store_result(uint token, uint quad, vec4 values) {
    if (CACHE == LAP_NO_ELEMENT) {
        store_quad(token, quad, values);
    } else {
        uint index = at(p.y, first_position() + token, quad * 4 / HEAD_SIZE) + quad * 4 % HEAD_SIZE;
        store_pair(index, values.xy);
        store_pair(index + 2, values.zw);
    }
}

void main() {
    uint token = GROUP % p.tokens, start = at(p.x, token);
    uvec2 quads = pick_quads(GROUP / p.tokens);
    mat2x4 others; // early if there is room, so that the wait overlaps the product
    if (!FEW_REGISTERS) others = fetch_others(token, quads);

    Sums sums = Sums(vec4(0), vec4(0), 0);
    for (uint t = THREAD; t < TILES; t += THREADS) {
        Tile a = fetch_tile(false, quads.x, t), b = fetch_tile(GATE, min(quads.y, last_quad()), t);
        vec4 left = x(start, t * 8), right = x(start, t * 8 + 4);
        if (NORM) {
            sums.squares += dot(left, left) + dot(right, right);
            left *= norm_weight(p.norm_offset, t * 8);
            right *= norm_weight(p.norm_offset, t * 8 + 4);
        }
        sums.a += tile_dot(a, left, right);
        sums.b += tile_dot(b, left, right);
    }
    sums = total(sums);
    if (THREAD != 0) return;
    if (FEW_REGISTERS) others = fetch_others(token, quads);

    // The product is linear, so the norm's factor can wait until now.
    float factor = NORM ? inversesqrt(sums.squares / COLUMNS + p.epsilon) : 1.0;
    mat2x4 result = finish(sums.a * factor, sums.b * factor, others);
    store_result(token, quads.x, result[0]);
    if (!GATE) store_result(token, quads.y, result[1]);
}

#endif
