// What the instruction sets with AVX-512's vectors share.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_AVX512_H
#define LAP_BACKEND_CPU_MICROKERNELS_AVX512_H

#define LANES 16
#define REGISTERS 32
#define GROUP_PANELS 4
#define FREE_SIGNS false
#define BIASED_DOTS false
#define CODES LAP_UNSIGNED_CODES
#define INT8_ROWS 6
#define INT8_VECTORS 4
#define MASKED_OCTETS

#include <immintrin.h>

#include "backend/cpu/microkernels/vector.h"

typedef __m512i partial_sums;

INLINE floats load_f16(const void *data) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(data));
}

INLINE floats load_bf16(const void *data) {
    return (floats)((words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(data)) << 16);
}

INLINE floats load_few(const void *data, size_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), data);
}

INLINE void store_few(void *data, floats v, size_t count) {
    _mm512_mask_storeu_ps(data, (__mmask16)((1U << count) - 1), v);
}

// These give their second operand where either is NaN.
INLINE floats at_least(floats x, floats low) {
    return _mm512_max_ps(low, x);
}

INLINE floats at_most(floats x, floats high) {
    return _mm512_min_ps(high, x);
}

INLINE floats square_root(floats x) {
    return _mm512_sqrt_ps(x);
}

// Interleaves the first half of the vectors with the second, four times.
INLINE void transpose(floats v[LANES]) {
    const ints low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}, high = low + LANES / 2;
    UNROLLED for (size_t round = 0; round < 4; round++) {
        floats was[LANES];
        UNROLLED for (size_t i = 0; i < LANES; i++) was[i] = v[i];
        UNROLLED for (size_t i = 0; i < LANES; i++) v[i] =
            _mm512_permutex2var_ps(was[i / 2], (__m512i)(i % 2 ? high : low), was[i / 2 + LANES / 2]);
    }
}

INLINE quad_of_floats sum_lanes(const floats v[4]) {
    __m256 half[4];
    UNROLLED for (size_t i = 0; i < 4; i++) half[i] =
        _mm512_castps512_ps256(v[i]) + _mm512_extractf32x8_ps(v[i], 1);
    __m256 sums = _mm256_hadd_ps(_mm256_hadd_ps(half[0], half[1]), _mm256_hadd_ps(half[2], half[3]));
    return _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
}

INLINE words look_up(const int8_t table[16], words v) {
    return (words)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)),
                                      (__m512i)v);
}

// Keeps the compiler from regrouping a chain of additions, which would take more registers than there are.
INLINE __m512i in_order(__m512i sum) {
    __asm__("" : "+v"(sum));
    return sum;
}

INLINE __m512i splat_quad(const void *x, size_t quad) {
    return _mm512_set1_epi32((int)load_quad(x, quad));
}

INLINE ints load_codes(const uint8_t *x) {
    return (ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)x));
}

// Packing and unpacking work within each 128 bits, so here and below the quads are also permuted.
INLINE octets to_codes(const floats v[LAP_QUAD], lap_coding c) {
    const ints order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __m512i whole[LAP_QUAD], zero = _mm512_set1_epi16((int16_t)c.zero);
    UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) whole[j] =
        _mm512_cvtps_epi32(at_most(v[j], splat((float)(c.high - c.zero))));
    __m512i bytes = _mm512_packus_epi16(_mm512_adds_epi16(_mm512_packs_epi32(whole[0], whole[1]), zero),
                                        _mm512_adds_epi16(_mm512_packs_epi32(whole[2], whole[3]), zero));
    bytes = _mm512_max_epu8(bytes, _mm512_set1_epi8((char)c.low));
    return (octets)_mm512_permutexvar_epi32((__m512i)order, bytes);
}

// Without VBMI, a permutation picks pairs of bytes. This gives the entry for the low byte of each pair in v.
INLINE shorts look_up_low_bytes(const words *table, shorts v) {
    __m512i pair = (__m512i)(v >> 1),
            first = _mm512_permutex2var_epi16((__m512i)table[0], pair, (__m512i)table[1]);
    __m512i second = _mm512_permutex2var_epi16((__m512i)table[2], pair, (__m512i)table[3]);
    __m512i found =
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask((__m512i)v, _mm512_set1_epi16(0x80)), first, second);
    return (shorts)_mm512_srlv_epi16(found, (__m512i)(v << 3 & 8));
}

INLINE octets look_up_bytes(const words *table, octets v) {
    return (octets)((look_up_low_bytes(table, (shorts)v) & 0xff) | look_up_low_bytes(table, (shorts)v >> 8)
                                                                       << 8);
}

INLINE void interleave_bytes(words v[LAP_QUAD]) {
    const ints order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __m512i x[LAP_QUAD];
    UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) x[j] =
        _mm512_permutexvar_epi32((__m512i)order, (__m512i)v[j]);
    __m512i first[] = {_mm512_unpacklo_epi8(x[0], x[1]), _mm512_unpackhi_epi8(x[0], x[1])};
    __m512i last[] = {_mm512_unpacklo_epi8(x[2], x[3]), _mm512_unpackhi_epi8(x[2], x[3])};
    UNROLLED for (size_t j = 0; j < 2; j++) {
        v[2 * j] = (words)_mm512_unpacklo_epi16(first[j], last[j]);
        v[2 * j + 1] = (words)_mm512_unpackhi_epi16(first[j], last[j]);
    }
}

INLINE void store_octets(void *data, octets v, size_t count) {
    if (__builtin_constant_p(count) && !(count & (count - 1)))
        memcpy(data, &v, count);
    else
        _mm512_mask_storeu_epi8(data, UINT64_MAX >> (sizeof v - count), (__m512i)v);
}

#endif
