#version 450
// A thread copies two neighbours, or makes one block of an 8-bit cache as tensor/cache.c does.
#define PARAMS lap_row_params
#include "common.glsl"
#include "position.glsl"
#include "store.glsl"

INPUT(1, float, x);

const uint RUN = CACHE == LAP_ELEMENT_CODES ? 32 : 2;

void store_block(uint from, uint word) {
    uint top = 0;
    [[dont_unroll]] for (uint i = 0; i < RUN; i++) top = max(top, floatBitsToUint(x[from + i]) & 0x7fffffffu);
    float least = clamp(uintBitsToFloat(min(top, 0x7f000000u)) * (1.0 / 127), 1.0 / (1 << 21), 512.0);
    float scale = uintBitsToFloat((floatBitsToUint(least) + 0xfffffu) & ~0xfffffu);
    y[word] = top > 0x7f800000u ? top : floatBitsToUint(scale);
    [[dont_unroll]] for (uint i = 0; i < RUN; i += 4) {
        vec4 four = clamp(vec4(x[from + i], x[from + i + 1], x[from + i + 2], x[from + i + 3]), -127 * scale, 127 * scale);
        vec4 below = floor(abs(four) / scale);
        uvec4 codes = uvec4(ivec4(sign(four) * (below + step((below + 0.5) * scale, abs(four))))) & 0xffu;
        y[word + 1 + i / 4] = codes.x | codes.y << 8 | codes.z << 16 | codes.w << 24;
    }
}

void main() {
    uint index = WORKGROUP * THREADS + THREAD, runs = p.size / RUN;
    uint column = index % runs * RUN, head = index / runs % p.heads, token = index / runs / p.heads;
    if (token >= p.rows) return;
    uint from = at(p.x, token, head) + column, to = at(p.y, slot_of(token), head) + column;
    if (CACHE == LAP_ELEMENT_CODES) store_block(from, to / 32 * 9);
    else store_pair(to, vec2(x[from], x[from + 1]));
}
