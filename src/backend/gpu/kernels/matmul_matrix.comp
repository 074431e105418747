#version 450
// A linear layer for many tokens on cooperative matrices: f16 operands, f32 sums. A workgroup of four subgroups
// of 32 takes 128 rows by 64 tokens, 32 columns at a time, and each subgroup 64 rows by 32 tokens.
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

OUTPUT(0, float, y);
ROW_READER(x, 1)
INPUT(3, float, residual);

const uint PITCH = 5; // four uvec4 of halves, and one more to spread the rows over the banks
shared uvec4 shared_weights[128 * PITCH];
shared uvec4 shared_x[64 * PITCH];
shared float shared_sums[4 * 256];

// One thread's share of a step, held in registers while the step before it is multiplied.
struct Share {
    Tile tile;
    vec4 x[4];
};

Share fetch_share(uint first_quad, uint first_token, uint step) {
    uint line = THREAD / 4, t = min(step * 4 + THREAD % 4, TILES - 1);
    Share share;
    share.tile = fetch_tile(false, min(first_quad + line, last_quad()), t);
    [[unroll]] for (uint i = 0; i < 4; i++)
        share.x[i] = x(at(p.x, min(first_token + line + i / 2 * 32, p.tokens - 1)), t * 8 + i % 2 * 4);
    return share;
}

void store_share(Share share, uint step) {
    uint line = THREAD / 4, column = THREAD % 4;
    mat4 left = weights(share.tile, 0), right = weights(share.tile, 1);
    [[unroll]] for (uint row = 0; row < 4; row++)
        shared_weights[(line * 4 + row) * PITCH + column] = uvec4(
            packHalf2x16(left[row].xy), packHalf2x16(left[row].zw), packHalf2x16(right[row].xy), packHalf2x16(right[row].zw));
    [[unroll]] for (uint i = 0; i < 2; i++) {
        vec4 a = share.x[i * 2], b = share.x[i * 2 + 1];
        uvec4 halves = uvec4(to_halves(a.xy), to_halves(a.zw), to_halves(b.xy), to_halves(b.zw));
        shared_x[(line + i * 32) * PITCH + column] = TILES % 4 == 0 || step * 4 + column < TILES ? halves : uvec4(0);
    }
}

// Goes through shared memory, where the edges of the output can be left out.
void store_sum(Sum sum, uint first_token, uint first_row) {
    uint start = gl_SubgroupID * 256;
    coopMatStoreNV(sum, shared_sums, start, 16, false);
    subgroupBarrier();
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint index = i * 32 + gl_SubgroupInvocationID, token = first_token + index / 16, row = first_row + index % 16;
        if (token >= p.tokens || row >= p.rows) continue;
        float value = shared_sums[start + index];
        if (MODE == LAP_THEN_ADD) value += residual[at(p.other, token) + row];
        y[at(p.y, token) + row] = value;
    }
    subgroupBarrier();
}

void main() {
    if (GROUP >= groups) return;
    uint token_groups = (p.tokens + 63) / 64;
    uint first_token = GROUP % token_groups * 64, first_quad = GROUP / token_groups * 32;
    uint tokens = gl_SubgroupID % 2 * 32, rows = gl_SubgroupID / 2 * 64;

    Sum sums[2][4];
    [[unroll]] for (uint i = 0; i < 8; i++) sums[i / 4][i % 4] = Sum(0.0);
    Share share = fetch_share(first_quad, first_token, 0);
    for (uint step = 0; step * 4 < TILES; step++) {
        store_share(share, step);
        barrier();
        share = fetch_share(first_quad, first_token, step + 1);
        [[unroll]] for (uint column = 0; column < 4; column += 2) {
            Operand a[2], b;
            [[unroll]] for (uint i = 0; i < 2; i++)
                coopMatLoadNV(a[i], shared_x, (tokens + i * 16) * PITCH + column, PITCH, false);
            [[unroll]] for (uint j = 0; j < 4; j++) {
                coopMatLoadNV(b, shared_weights, (rows + j * 16) * PITCH + column, PITCH, true);
                [[unroll]] for (uint i = 0; i < 2; i++) sums[i][j] = coopMatMulAddNV(a[i], b, sums[i][j]);
            }
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 8; i++)
        store_sum(sums[i / 4][i % 4], first_token + tokens + i / 4 * 16, first_quad * 4 + rows + i % 4 * 16);
}
