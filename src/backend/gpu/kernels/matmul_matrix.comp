#version 450
// A linear layer for many tokens on cooperative matrices: f16 operands, f32 sums. halves.comp has rounded the
// activations. A workgroup takes 128 rows by TOKENS tokens, 64 columns at a time. Each of its eight subgroups of
// 32 takes 32 rows by half of the tokens.
#extension GL_NV_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#pragma use_vulkan_memory_model
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "matrix.glsl"

#define Operand fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>
#define Sum fcoopmatNV<32, gl_ScopeSubgroup, 16, 16>

layout(constant_id = LAP_TOKENS) const uint TOKENS = 64;
const uint BANDS = TOKENS / 32, MOST_BANDS = 4;

OUTPUT(0, float, y);
INPUT(1, uvec4, x);
INPUT(3, float, residual);

const uint PITCH = 9; // eight uvec4 of halves, and one more to spread the rows over the banks
shared uvec4 shared_weights[128 * PITCH];
shared uvec4 shared_x[TOKENS * PITCH];
shared float shared_sums[8 * 256];

// One thread's share of a step, held in registers while the step before it is multiplied.
struct Share {
    Tile tile;
    uvec4 x[MOST_BANDS];
};

Share fetch_share(uint first_quad, uint first_token, uint step) {
    uint line = THREAD / 8, t = min(step * 8 + THREAD % 8, TILES - 1);
    Share share;
    share.tile = fetch_tile(false, min(first_quad + line, last_quad()), t);
    [[unroll]] for (uint i = 0; i < BANDS; i++) share.x[i] = x[min(first_token + line + i * 32, p.tokens - 1) * TILES + t];
    return share;
}

void store_share(Share share, uint step) {
    uint line = THREAD / 8, column = THREAD % 8;
    mat4 left = weights(share.tile, 0), right = weights(share.tile, 1);
    [[unroll]] for (uint row = 0; row < 4; row++)
        shared_weights[(line * 4 + row) * PITCH + column] =
            uvec4(packHalf2x16(left[row].xy), packHalf2x16(left[row].zw), packHalf2x16(right[row].xy),
                  packHalf2x16(right[row].zw));
    bool inside = TILES % 8 == 0 || step * 8 + column < TILES;
    [[unroll]] for (uint i = 0; i < BANDS; i++) shared_x[(line + i * 32) * PITCH + column] = inside ? share.x[i] : uvec4(0);
}

// Goes through shared memory, where the edges of the output can be left out.
void store_sum(Sum sum, uint first_token, uint first_row) {
    uint start = gl_SubgroupID * 256;
    coopMatStoreNV(sum, shared_sums, start, 16, false);
    subgroupBarrier();
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint index = i * 32 + gl_SubgroupInvocationID;
        uint token = first_token + index / 16, row = first_row + index % 16;
        if (token >= p.tokens || row >= p.rows) continue;
        float value = shared_sums[start + index];
        if (MODE == LAP_THEN_ADD) value += residual[at(p.other, token) + row];
        y[at(p.y, token) + row] = value;
    }
    subgroupBarrier();
}

void main() {
    uint token_groups = (p.tokens + TOKENS - 1) / TOKENS;
    uint first_token = GROUP % token_groups * TOKENS, first_quad = GROUP / token_groups * 32;
    uint tokens = gl_SubgroupID % 2 * (TOKENS / 2), rows = gl_SubgroupID / 2 * 32;

    Sum sums[MOST_BANDS][2];
    [[unroll]] for (uint i = 0; i < BANDS * 2; i++) sums[i / 2][i % 2] = Sum(0.0);
    Share share = fetch_share(first_quad, first_token, 0);
    for (uint step = 0; step * 8 < TILES; step++) {
        store_share(share, step);
        share = fetch_share(first_quad, first_token, step + 1);
        barrier();
        [[unroll]] for (uint column = 0; column < 8; column += 2) {
            Operand a, b[2];
            [[unroll]] for (uint j = 0; j < 2; j++)
                coopMatLoadNV(b[j], shared_weights, (rows + j * 16) * PITCH + column, PITCH, true);
            [[unroll]] for (uint i = 0; i < BANDS; i++) {
                coopMatLoadNV(a, shared_x, (tokens + i * 16) * PITCH + column, PITCH, false);
                [[unroll]] for (uint j = 0; j < 2; j++) sums[i][j] = coopMatMulAddNV(a, b[j], sums[i][j]);
            }
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < BANDS * 2; i++)
        store_sum(sums[i / 2][i % 2], first_token + tokens + i / 2 * 16, first_quad * 4 + rows + i % 2 * 16);
}
