// Loads and dequantizes weights in the layouts of dispatch/layout.h, a tile of 4 rows (a quad) by 8 columns at a time.
// The matrix is at binding 2. With TWO_MATRICES, a second one of the same layout is at binding 3.
//
// The matrix is prescaled, so that it holds no f16 denormal. A shader multiplies its results by p.unscale to undo that.
#include "rows.glsl"

layout(constant_id = LAP_BITS) const uint BITS = 4;
layout(constant_id = LAP_ZERO) const uint ZERO = 0;
layout(constant_id = LAP_LEVELS) const bool LEVELS = false;
layout(constant_id = LAP_SCALING) const uint SCALING = 0;
layout(constant_id = LAP_FEW_REGISTERS) const bool FEW_REGISTERS = false;
layout(constant_id = LAP_BY_BYTES) const bool BY_BYTES = false;

// As lap_scaling.
const uint SCALE = 0, SCALE_OFFSET = 1, SUB_SCALE = 2, SUB_SCALE_OFFSET = 3, SUB_SCALE_32 = 4, NIBBLE_SCALE_OFFSET = 5;
const bool QUANTIZED = ELEMENT == LAP_ELEMENT_CODES;
const bool HAS_OFFSET = SCALING == SCALE_OFFSET || SCALING == SUB_SCALE_OFFSET || SCALING == NIBBLE_SCALE_OFFSET;
const uint LOW_BITS = BITS < 4 ? 2 : 4;

// This constant is never specialized. Being one, it leaves the loops over it for the driver to unroll, once that knows
// the type, which makes the SPIR-V several times smaller.
layout(constant_id = LAP_CONSTANT_COUNT) const uint QUAD_ROWS = 4;

INPUT(2, uint, matrix1);
INPUT(2, uvec2, matrix2);
INPUT(2, uvec4, matrix4);
#ifdef TWO_MATRICES
INPUT(3, uint, second1);
INPUT(3, uvec2, second2);
INPUT(3, uvec4, second4);
#define FETCH(width, index) (second ? second##width[index] : matrix##width[index])
#else
#define FETCH(width, index) matrix##width[index]
#endif

// Everything of one tile as it is stored, so that a shader can fetch it well before using it.
struct Tile {
    uvec4 low, high;
    uvec4 scales;
    uint sub, sub_low;
    uvec4 floats[8];
};

Tile fetch_tile(bool second, uint quad, uint t) {
    Tile tile;
    uint base = quad * p.planes.stride;
    if (ELEMENT == LAP_ELEMENT_F32) {
        [[unroll]] for (uint i = 0; i < 8; i++) tile.floats[i] = FETCH(4, base + (i / 2 * TILES + t) * 2 + i % 2);
    } else if (!QUANTIZED) {
        [[unroll]] for (uint row = 0; row < 4; row++) tile.floats[row] = FETCH(4, base + row * TILES + t);
    } else {
        if (LOW_BITS == 2) tile.low.xy = FETCH(2, base * 2 + t);
        else tile.low = FETCH(4, base + t);
        uint high = base + p.planes.high, scale = base + p.planes.scale, sub = base + p.planes.sub;
        if (BITS == 3 || BITS == 5) tile.high.x = FETCH(1, high * 4 + t);
        if (BITS == 6) tile.high.xy = FETCH(2, high * 2 + t);
        if (BITS == 8) tile.high = FETCH(4, high + t);
        uint block = t / (SCALING >= SUB_SCALE ? 32 : 4);
        if (HAS_OFFSET) tile.scales = FETCH(4, scale + block);
        else tile.scales.xy = FETCH(2, scale * 2 + block);
        if (SCALING == SUB_SCALE || SCALING == NIBBLE_SCALE_OFFSET) tile.sub = FETCH(1, sub * 4 + t / 2);
        if (SCALING == SUB_SCALE_32) tile.sub = FETCH(1, sub * 4 + t / 4);
        if (SCALING == SUB_SCALE_OFFSET) {
            tile.sub = FETCH(1, sub * 4 + t / 4);
            tile.sub_low = FETCH(1, (base + p.planes.sub_low) * 4 + t / 8) >> (t & 4);
        }
    }
    return tile;
}

vec4 from_bytes(uint word) {
    return vec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 0xffu);
}

// Each byte less `zero`, by the magic number trick: a byte ORed into the mantissa of the f16 for 1024 gives 1024 plus
// the byte, so one mask converts two.
vec4 bytes_less(uint word, float zero) {
    if (BY_BYTES) return from_bytes(word) - zero;
    return from_normal_halves(uvec2(word, word >> 8) & 0x00ff00ffu | 0x64006400u).xzyw - (1024.0 + zero);
}

// lap_iq4_levels, plus 128, for the code in the lowest four bits.
uint level_of(uint code) {
    const uvec4 table = uvec4(0x3f2d1801u, 0x766a5d4fu, 0xa6998d81u, 0xf1d9c5b5u);
    uvec2 pair = (code & 8) != 0 ? table.zw : table.xy;
    return ((code & 4) != 0 ? pair.y : pair.x) >> (code & 3) * 8 & 0xffu;
}

// The same for each byte. V3D has registers for only one at a time, so there each waits for the one before.
uint level_bytes(uint codes) {
    uint together = 0, in_turn = codes;
    [[unroll]] for (uint i = 0; i < 32; i += 8) {
        together |= level_of(codes >> i) << i;
        in_turn = in_turn >> 8 | level_of(in_turn) << 24;
    }
    return FEW_REGISTERS && !BY_BYTES ? in_turn : together;
}

// The magic number trick for codes: one is ORed into the mantissa of an f16 whose bit LIFT is worth 1, which gives the
// code plus BIAS. The higher that bit, the smaller is the bias that sums must cancel. BY_BYTES uses a real conversion,
// and adds no bias.
const uint LIFT = BITS == 8 || LEVELS ? 0 : BITS < 4 ? 6 : 4;
const uint BIAS = (BY_BYTES ? 0 : 1024 >> LIFT) + (LEVELS ? 128 : ZERO);

uint shifted(uint word, int left) {
    return left >= 0 ? word << left : word >> -left;
}

// Moves `count` bits of each byte from bit `from` to bit `to` of a half, the bytes in the order 0, 2, 1, 3.
uvec2 spread(uint word, uint from, uint count, uint to) {
    int left = int(to - from);
    return uvec2(shifted(word, left), shifted(word, left - 8)) & ((1u << count) - 1) * 0x00010001u << to;
}

// Moves them to bit `to` of the same byte.
uint moved(uint word, uint from, uint count, uint to) {
    return shifted(word, int(to - from)) & ((1u << count) - 1) * 0x01010101u << to;
}

// The left (0) or right (1) four codes of a row, one to a byte.
uint code_bytes(Tile tile, uint row, uint side) {
    if (BITS == 8) return side == 0 ? tile.low[row] : tile.high[row];
    if (LEVELS) return level_bytes(tile.low[row] >> side * 4);
    uint bytes = LOW_BITS == 2 ? moved(side == 0 ? tile.low.x : tile.low.y, row * 2, 2, 0)
                               : moved(tile.low[row], side * 4, 4, 0);
    if (BITS == 3 || BITS == 5) bytes |= moved(tile.high.x, row * 2 + side, 1, LOW_BITS);
    if (BITS == 6) bytes |= moved(side == 0 ? tile.high.x : tile.high.y, row * 2, 2, 4);
    return bytes;
}

// The same codes plus BIAS, as f16 in the order of spread(). Joining their parts first takes fewer registers.
uvec2 biased_codes(Tile tile, uint row, uint side) {
    uvec2 bits = uvec2((25 - LIFT) * 0x04000400u);
    if (BITS == 8 || LEVELS || (FEW_REGISTERS && BITS != LOW_BITS))
        return bits | spread(code_bytes(tile, row, side), 0, LEVELS ? 8 : BITS, LIFT);
    if (LOW_BITS == 2) bits |= spread(side == 0 ? tile.low.x : tile.low.y, row * 2, 2, LIFT);
    else bits |= spread(tile.low[row], side * 4, 4, LIFT);
    if (BITS == 3 || BITS == 5) bits |= spread(tile.high.x, row * 2 + side, 1, LIFT + LOW_BITS);
    if (BITS == 6) bits |= spread(side == 0 ? tile.high.x : tile.high.y, row * 2, 2, LIFT + 4);
    return bits;
}

// Selected, not indexed: V3D keeps what is indexed in memory.
uvec4 float_words(Tile tile, uint index) {
    uvec4 words = tile.floats[0];
    [[unroll]] for (uint i = 1; i < 8; i++) words = mix(words, tile.floats[i], bvec4(i == index));
    return words;
}

// The same four columns of any matrix before scaling, still with the bias if it is quantized.
vec4 unscaled(Tile tile, uint row, uint side) {
    if (QUANTIZED && BY_BYTES) return from_bytes(code_bytes(tile, row, side));
    if (QUANTIZED) return from_normal_halves(biased_codes(tile, row, side)).xzyw;
    uvec4 stored = float_words(tile, ELEMENT == LAP_ELEMENT_F32 ? row * 2 + side : row);
    if (ELEMENT == LAP_ELEMENT_F32) return uintBitsToFloat(stored);
    uvec2 words = side == 0 ? stored.xy : stored.zw;
    if (ELEMENT == LAP_ELEMENT_F16) return from_normal_halves(words);
    return uintBitsToFloat(uvec4(words.x << 16, words.x & 0xffff0000u, words.y << 16, words.y & 0xffff0000u));
}

// For each row, weight = scale * (unscaled - BIAS) + offset.
vec4 scales(Tile tile) {
    vec4 scale = from_normal_halves(tile.scales.xy);
    if (SCALING == SUB_SCALE || SCALING == SUB_SCALE_32) return scale * bytes_less(tile.sub, 128);
    if (SCALING == NIBBLE_SCALE_OFFSET) return scale * bytes_less(tile.sub & 0x0f0f0f0fu, 0);
    if (SCALING == SUB_SCALE_OFFSET) return scale * bytes_less(tile.sub & 0x3f3f3f3fu, 0);
    return scale;
}

vec4 offsets(Tile tile) {
    vec4 offset = from_normal_halves(tile.scales.zw);
    if (SCALING == SCALE_OFFSET) return offset;
    if (SCALING == NIBBLE_SCALE_OFFSET) return offset * bytes_less(tile.sub >> 4 & 0x0f0f0f0fu, 0);
    return offset * bytes_less((tile.sub >> 2 & 0x30303030u) | (tile.sub_low & 0x0f0f0f0fu), 0);
}

// Half a tile; element `row` of the result holds that row's four weights.
mat4 weights(Tile tile, uint side) {
    mat4 result;
    vec4 scale = scales(tile), offset = offsets(tile);
    [[unroll]] for (uint row = 0; row < 4; row++) { // not QUAD_ROWS, or V3D would keep the result in memory
        result[row] = unscaled(tile, row, side);
        if (QUANTIZED) result[row] = (result[row] - float(BIAS)) * scale[row];
        if (QUANTIZED && HAS_OFFSET) result[row] += offset[row];
    }
    return result;
}

// Each row's dot product with some activations, before scaling, and the sum of those.
struct Dots {
    vec4 rows;
    float total;
};

const Dots NO_DOTS = Dots(vec4(0), 0);

// Adds a tile's eight columns. Two neighbouring tiles, from an even one on, have the same scales.
void add_dots(inout Dots dots, Tile tile, vec4 left, vec4 right) {
    dots.total += dot(left + right, vec4(1));
    [[unroll]] for (uint i = 0; i < 2 * QUAD_ROWS; i++) {
        vec4 four = unscaled(tile, i / 2, i % 2), x = i % 2 == 0 ? left : right;
        dots.rows[i / 2] = fma(four.w, x.w, fma(four.z, x.z, fma(four.y, x.y, fma(four.x, x.x, dots.rows[i / 2]))));
    }
}

// The correction for the bias and the offsets needs only the activations' sum.
vec4 scaled(Dots dots, Tile tile) {
    if (!QUANTIZED) return dots.rows;
    vec4 sums = (dots.rows - dots.total * float(BIAS)) * scales(tile);
    return HAS_OFFSET ? sums + offsets(tile) * dots.total : sums;
}

uint last_quad() {
    return (p.rows - 1) / 4;
}
