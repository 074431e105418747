#version 450
// A linear layer for few tokens, with the norm before it and an ending after. A workgroup's threads share the columns
// of ROWS rows, for one token.
#ifdef SUBGROUP
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "ending.glsl"

const uint QUADS = ROWS / 4;
#include "sums.glsl"

layout(constant_id = LAP_NORM) const bool NORM = false;
layout(constant_id = LAP_AHEAD) const uint AHEAD = 1;

ROW_READER(x, 1)
ROW_READER(norm_weight, 5)

// Takes AHEAD tiles of each quad. All the loads come first, so that their waits overlap.
void take_tiles(uint start, uint first_pair, uint first) {
    Tile tiles[AHEAD * QUADS];
    [[unroll]] for (uint i = 0; i < AHEAD * QUADS; i++)
        tiles[i] = fetch_side(first_pair + i % QUADS / 2, i % 2, min(first + i / QUADS * THREADS, TILES - 1));
    [[unroll]] for (uint a = 0; a < AHEAD; a++) {
        uint t = first + a * THREADS;
        if (a > 0 && TILES % (AHEAD * THREADS) != 0 && t >= TILES) continue;
        vec4 left = x(start, t * 8), right = x(start, t * 8 + 4);
        if (NORM) {
            squares += dot(left, left) + dot(right, right);
            left *= norm_weight(p.norm_offset, t * 8);
            right *= norm_weight(p.norm_offset, t * 8 + 4);
        }
        [[unroll]] for (uint q = 0; q < QUADS; q++) sums[q] += tile_dot(tiles[a * QUADS + q], left, right);
    }
}

void main() {
    uint token = GROUP % TOKENS, first_pair = GROUP / TOKENS * PAIRS;
    mat2x4 others; // early if there is room, so that the wait overlaps the product
    if (!FEW_REGISTERS && THREAD < PAIRS) others = fetch_others(token, first_pair + THREAD);

    squares = 0;
    [[unroll]] for (uint q = 0; q < QUADS; q++) sums[q] = vec4(0);
    [[dont_unroll]] for (uint t = THREAD; t < TILES; t += AHEAD * THREADS) take_tiles(at(p.x, token), first_pair, t);
    add_up(NORM);
    if (THREAD >= PAIRS) return;
    if (FEW_REGISTERS) others = fetch_others(token, first_pair + THREAD);

    // The product is linear, so the norm's factor can wait until now.
    float factor = NORM ? inversesqrt(total_squares() / COLUMNS + p.epsilon) : 1.0;
    finish(token, first_pair + THREAD, total_of(THREAD * 2) * factor, total_of(THREAD * 2 + 1) * factor, others);
}
