// How each quantized type packs its bits. The loops have constant bounds and `restrict` pointers, which is
// what compilers need to vectorise them at -O2.
#include "tensor/block.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { F16_SIGN = 0x8000 };

const lap_block_format lap_block_formats[LAP_TYPE_COUNT] = {
    [LAP_Q4_0] = {4, 8, false, LAP_SCALE},
    [LAP_Q4_1] = {4, 0, false, LAP_SCALE_OFFSET},
    [LAP_Q5_0] = {5, 16, false, LAP_SCALE},
    [LAP_Q5_1] = {5, 0, false, LAP_SCALE_OFFSET},
    [LAP_Q8_0] = {8, 128, false, LAP_SCALE},
    [LAP_Q4_K] = {4, 0, false, LAP_SUB_SCALE_OFFSET},
    [LAP_Q5_K] = {5, 0, false, LAP_SUB_SCALE_OFFSET},
    [LAP_Q6_K] = {6, 32, false, LAP_SUB_SCALE},
    [LAP_IQ4_NL] = {4, 0, true, LAP_SCALE},
    [LAP_Q2_K] = {2, 0, false, LAP_NIBBLE_SCALE_OFFSET},
    [LAP_Q3_K] = {3, 4, false, LAP_SUB_SCALE},
    [LAP_IQ4_XS] = {4, 0, true, LAP_SUB_SCALE_32},
};

const int8_t lap_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

INLINE uint16_t read_f16(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

// `count` bytes hold the low four bits of twice as many codes: first in their low halves, then in their high.
INLINE void read_nibbles(const uint8_t *restrict bytes, size_t count, uint8_t *restrict code) {
    for (size_t i = 0; i < count; i++) code[i] = bytes[i] & 15;
    for (size_t i = 0; i < count; i++) code[count + i] = bytes[i] >> 4;
}

// 32 bytes hold `bits` more bits of each code, from bit `first` on: the lowest field for the first 32 codes,
// the next for the next 32, and so on.
INLINE void read_fields(const uint8_t *restrict bytes, size_t bits, size_t first, uint8_t *restrict code) {
    const size_t fields = 8 / bits;
#pragma GCC unroll 8
    for (size_t field = 0; field < fields; field++)
        for (size_t i = 0; i < 32; i++)
            code[32 * field + i] |= (uint8_t)((bytes[i] >> field * bits & ((1 << bits) - 1)) << first);
}

// Four bytes hold the fifth bits of 32 codes, in order. Eight codes are done at once, as the bytes of a word:
// each picks its own bit from a copy of the source byte, and the addition carries that bit to the top.
INLINE void read_fifth_bits(const uint8_t *restrict bytes, uint8_t *restrict code) {
    const uint64_t each_byte = 0x0101010101010101, diagonal = 0x8040201008040201;
    for (size_t i = 0; i < 4; i++) {
        uint64_t codes;
        memcpy(&codes, code + 8 * i, sizeof codes);
        codes |= ((bytes[i] * each_byte & diagonal) + 127 * each_byte) >> 3 & 16 * each_byte;
        memcpy(code + 8 * i, &codes, sizeof codes);
    }
}

// The one or two halves that begin a block of 32.
INLINE void read_scales(const uint8_t *bytes, bool has_offset, lap_block *block) {
    block->scale = read_f16(bytes);
    block->offset = has_offset ? read_f16(bytes + 2) : 0;
    block->sub_scale[0] = block->sub_scale[1] = block->sub_offset[0] = block->sub_offset[1] = 1;
}

// Eight 6-bit factors. The first four fill the low bits of `first`; the last four have their low bits in a
// nibble of `rest`, and their high bits in what `first` has left.
INLINE void read_factors(const uint8_t *first, const uint8_t *rest, int shift, int8_t *factor) {
    for (size_t i = 0; i < 4; i++) {
        factor[2 * i] = factor[2 * i + 1] = (int8_t)(first[i] & 63);
        factor[2 * i + 8] = factor[2 * i + 9] = (int8_t)((rest[i] >> shift & 15) | first[i] >> 6 << 4);
    }
}

// Q4_K and Q5_K begin alike, and differ in where their nibbles lie. They store an offset to subtract.
INLINE void read_k(const uint8_t *restrict bytes, size_t nibbles, lap_block *restrict block) {
    block->scale = read_f16(bytes);
    block->offset = read_f16(bytes + 2) ^ F16_SIGN;
    read_factors(bytes + 4, bytes + 12, 0, block->sub_scale);
    read_factors(bytes + 8, bytes + 12, 4, block->sub_offset);
    for (size_t i = 0; i < 4; i++) read_nibbles(bytes + nibbles + 32 * i, 32, block->code + 64 * i);
}

static void unpack_q4_0(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_scales(bytes, false, block);
    read_nibbles(bytes + 2, 16, block->code);
}

static void unpack_q4_1(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_scales(bytes, true, block);
    read_nibbles(bytes + 4, 16, block->code);
}

static void unpack_q5_0(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_scales(bytes, false, block);
    read_nibbles(bytes + 6, 16, block->code);
    read_fifth_bits(bytes + 2, block->code);
}

static void unpack_q5_1(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_scales(bytes, true, block);
    read_nibbles(bytes + 8, 16, block->code);
    read_fifth_bits(bytes + 4, block->code);
}

static void unpack_q8_0(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_scales(bytes, false, block);
    for (size_t i = 0; i < 32; i++) block->code[i] = bytes[2 + i] ^ 128;
}

static void unpack_q4_k(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_k(bytes, 16, block);
}

static void unpack_q5_k(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_k(bytes, 48, block);
    read_fields(bytes + 16, 1, 4, block->code);
}

static void unpack_q6_k(const uint8_t *restrict bytes, lap_block *restrict block) {
    for (size_t half = 0; half < 2; half++) {
        read_nibbles(bytes + 64 * half, 64, block->code + 128 * half);
        read_fields(bytes + 128 + 32 * half, 2, 4, block->code + 128 * half);
    }
    memcpy(block->sub_scale, bytes + 192, sizeof block->sub_scale);
    memset(block->sub_offset, 1, sizeof block->sub_offset);
    block->scale = read_f16(bytes + 208);
    block->offset = 0;
}

// 64 bytes hold the low two bits of a whole block's codes.
INLINE void read_pairs(const uint8_t *restrict bytes, uint8_t *restrict code) {
    memset(code, 0, LAP_BLOCK_MAX);
    for (size_t half = 0; half < 2; half++) read_fields(bytes + 32 * half, 2, 0, code + 128 * half);
}

static void unpack_q2_k(const uint8_t *restrict bytes, lap_block *restrict block) {
    for (size_t i = 0; i < 16; i++) {
        block->sub_scale[i] = (int8_t)(bytes[i] & 15);
        block->sub_offset[i] = (int8_t)(bytes[i] >> 4);
    }
    read_pairs(bytes + 16, block->code);
    block->scale = read_f16(bytes + 80);
    block->offset = read_f16(bytes + 82) ^ F16_SIGN;
}

// Gives a block without an offset the 6-bit sub-scale that has these low and high bits.
INLINE void set_signed_factor(lap_block *block, size_t index, int low, int high) {
    block->sub_scale[index] = (int8_t)(((low & 15) | (high & 3) << 4) - 32);
    block->sub_offset[index] = 1;
}

static void unpack_q3_k(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_pairs(bytes + 32, block->code);
    read_fields(bytes, 1, 2, block->code);
    for (size_t i = 0; i < 16; i++)
        set_signed_factor(block, i, bytes[96 + i % 8] >> i / 8 * 4, bytes[104 + i % 4] >> i / 4 * 2);
    block->scale = read_f16(bytes + 108);
    block->offset = 0;
}

static void unpack_iq4_xs(const uint8_t *restrict bytes, lap_block *restrict block) {
    read_scales(bytes, false, block);
    for (size_t i = 0; i < 16; i++)
        set_signed_factor(block, i, bytes[4 + i / 4] >> i / 2 % 2 * 4, bytes[2 + i / 8] >> i / 2 % 4 * 2);
    for (size_t i = 0; i < 8; i++) read_nibbles(bytes + 8 + 16 * i, 16, block->code + 32 * i);
}

void lap_block_unpack(lap_type type, const void *source, lap_block *block) {
    static void (*const unpackers[LAP_TYPE_COUNT])(const uint8_t *, lap_block *) = {
        [LAP_Q4_0] = unpack_q4_0, [LAP_Q4_1] = unpack_q4_1, [LAP_Q5_0] = unpack_q5_0,
        [LAP_Q5_1] = unpack_q5_1, [LAP_Q8_0] = unpack_q8_0, [LAP_Q4_K] = unpack_q4_k,
        [LAP_Q5_K] = unpack_q5_k, [LAP_Q6_K] = unpack_q6_k, [LAP_IQ4_NL] = unpack_q4_0,
        [LAP_Q2_K] = unpack_q2_k, [LAP_Q3_K] = unpack_q3_k, [LAP_IQ4_XS] = unpack_iq4_xs,
    };
    unpackers[type](source, block);
}

// Packing mirrors the readers above.

INLINE void write_f16(uint16_t value, uint8_t *bytes) {
    bytes[0] = (uint8_t)value;
    bytes[1] = (uint8_t)(value >> 8);
}

INLINE void write_nibbles(const uint8_t *restrict code, size_t count, uint8_t *restrict bytes) {
    for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)((code[i] & 15) | code[count + i] << 4);
}

INLINE void write_factors(const int8_t *factor, uint8_t *first, uint8_t *rest, int shift) {
    for (size_t i = 0; i < 4; i++) {
        first[i] = (uint8_t)(factor[2 * i] | factor[2 * i + 8] >> 4 << 6);
        rest[i] |= (uint8_t)((factor[2 * i + 8] & 15) << shift);
    }
}

static void pack_q4_0(const lap_block *restrict block, uint8_t *restrict bytes) {
    write_f16(block->scale, bytes);
    write_nibbles(block->code, 16, bytes + 2);
}

static void pack_q4_1(const lap_block *restrict block, uint8_t *restrict bytes) {
    write_f16(block->scale, bytes);
    write_f16(block->offset, bytes + 2);
    write_nibbles(block->code, 16, bytes + 4);
}

static void pack_q5_0(const lap_block *restrict block, uint8_t *restrict bytes) {
    write_f16(block->scale, bytes);
    for (size_t i = 0; i < 32; i++) bytes[2 + i / 8] |= (uint8_t)(block->code[i] >> 4 << i % 8);
    write_nibbles(block->code, 16, bytes + 6);
}

static void pack_q8_0(const lap_block *restrict block, uint8_t *restrict bytes) {
    write_f16(block->scale, bytes);
    for (size_t i = 0; i < 32; i++) bytes[2 + i] = block->code[i] ^ 128;
}

static void pack_q4_k(const lap_block *restrict block, uint8_t *restrict bytes) {
    write_f16(block->scale, bytes);
    write_f16(block->offset ^ F16_SIGN, bytes + 2);
    write_factors(block->sub_scale, bytes + 4, bytes + 12, 0);
    write_factors(block->sub_offset, bytes + 8, bytes + 12, 4);
    for (size_t i = 0; i < 4; i++) write_nibbles(block->code + 64 * i, 32, bytes + 16 + 32 * i);
}

static void pack_q6_k(const lap_block *restrict block, uint8_t *restrict bytes) {
    for (size_t half = 0; half < 2; half++) {
        const uint8_t *code = block->code + 128 * half;
        write_nibbles(code, 64, bytes + 64 * half);
        for (size_t i = 0; i < 128; i++)
            bytes[128 + 32 * half + i % 32] |= (uint8_t)(code[i] >> 4 << i / 32 * 2);
    }
    memcpy(bytes + 192, block->sub_scale, sizeof block->sub_scale);
    write_f16(block->scale, bytes + 208);
}

void lap_block_pack(lap_type type, const lap_block *block, void *target) {
    static void (*const packers[LAP_TYPE_COUNT])(const lap_block *, uint8_t *) = {
        [LAP_Q4_0] = pack_q4_0, [LAP_Q4_1] = pack_q4_1, [LAP_Q5_0] = pack_q5_0,
        [LAP_Q8_0] = pack_q8_0, [LAP_Q4_K] = pack_q4_k, [LAP_Q6_K] = pack_q6_k,
    };
    memset(target, 0, lap_types[type].block_bytes);
    packers[type](block, target);
}
