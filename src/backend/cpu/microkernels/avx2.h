// What the instruction sets with AVX2's vectors share.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_AVX2_H
#define LAP_BACKEND_CPU_MICROKERNELS_AVX2_H

#define LANES 8
#define REGISTERS 16
#define GROUP_PANELS 2
#define FREE_SIGNS false
#define BIASED_DOTS false
#define CODES LAP_UNSIGNED_CODES
#define INT8_VECTORS 2

#include <immintrin.h>

#include "backend/cpu/microkernels/vector.h"

typedef __m256i partial_sums;

INLINE floats load_f16(const void *data) {
    return _mm256_cvtph_ps(_mm_loadu_si128(data));
}

INLINE floats load_bf16(const void *data) {
    return (floats)((words)_mm256_cvtepu16_epi32(_mm_loadu_si128(data)) << 16);
}

INLINE floats load_few(const void *data, size_t count) {
    return _mm256_maskload_ps(data, (__m256i)first_lanes(count));
}

INLINE void store_few(void *data, floats v, size_t count) {
    _mm256_maskstore_ps(data, (__m256i)first_lanes(count), v);
}

// These give their second operand where either is NaN.
INLINE floats at_least(floats x, floats low) {
    return _mm256_max_ps(low, x);
}

INLINE floats at_most(floats x, floats high) {
    return _mm256_min_ps(high, x);
}

INLINE floats square_root(floats x) {
    return _mm256_sqrt_ps(x);
}

INLINE void transpose(floats v[LANES]) {
    floats t[LANES];
    UNROLLED for (size_t i = 0; i < 4; i++) {
        t[i] = _mm256_permute2f128_ps(v[i], v[i + 4], 0x20);
        t[i + 4] = _mm256_permute2f128_ps(v[i], v[i + 4], 0x31);
    }
    UNROLLED for (size_t i = 0; i < LANES; i += 4) {
        floats a = _mm256_unpacklo_ps(t[i], t[i + 2]), b = _mm256_unpacklo_ps(t[i + 1], t[i + 3]);
        floats c = _mm256_unpackhi_ps(t[i], t[i + 2]), d = _mm256_unpackhi_ps(t[i + 1], t[i + 3]);
        v[i] = _mm256_unpacklo_ps(a, b);
        v[i + 1] = _mm256_unpackhi_ps(a, b);
        v[i + 2] = _mm256_unpacklo_ps(c, d);
        v[i + 3] = _mm256_unpackhi_ps(c, d);
    }
}

INLINE quad_of_floats sum_lanes(const floats v[4]) {
    __m256 sums = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
    return _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
}

INLINE words look_up(const int8_t table[16], words v) {
    return (words)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)),
                                      (__m256i)v);
}

// Keeps the compiler from regrouping a chain of additions, which would take more registers than there are.
INLINE __m256i in_order(__m256i sum) {
    __asm__("" : "+v"(sum));
    return sum;
}

INLINE __m256i splat_quad(const void *x, size_t quad) {
    return _mm256_set1_epi32((int)load_quad(x, quad));
}

INLINE ints load_codes(const uint8_t *x) {
    return (ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)x));
}

// Packing and unpacking work within each 128 bits, so here and below the quads are also permuted.
INLINE octets to_codes(const floats v[LAP_QUAD], lap_coding c) {
    const ints order = {0, 4, 1, 5, 2, 6, 3, 7};
    __m256i whole[LAP_QUAD], zero = _mm256_set1_epi16((int16_t)c.zero);
    UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) whole[j] =
        _mm256_cvtps_epi32(at_most(v[j], splat((float)(c.high - c.zero))));
    __m256i bytes = _mm256_packus_epi16(_mm256_adds_epi16(_mm256_packs_epi32(whole[0], whole[1]), zero),
                                        _mm256_adds_epi16(_mm256_packs_epi32(whole[2], whole[3]), zero));
    bytes = _mm256_max_epu8(bytes, _mm256_set1_epi8((char)c.low));
    return (octets)_mm256_permutevar8x32_epi32(bytes, (__m256i)order);
}

// A shuffle gives 0 for an index from 128 on, where saturation takes all those of the other sixteenths.
INLINE octets look_up_bytes(const words *table, octets v) {
    words found = {0};
    UNROLLED for (size_t first = 0; first < LAP_BYTE_VALUES; first += 16, v -= 16) found = (words)in_order(
        (__m256i)(found | look_up((const int8_t *)table + first,
                                  (words)_mm256_adds_epu8((__m256i)v, _mm256_set1_epi8(0x70)))));
    return (octets)found;
}

INLINE void interleave_bytes(words v[LAP_QUAD]) {
    const ints order = {0, 2, 4, 6, 1, 3, 5, 7};
    __m256i x[LAP_QUAD];
    UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) x[j] =
        _mm256_permutevar8x32_epi32((__m256i)v[j], (__m256i)order);
    __m256i first[] = {_mm256_unpacklo_epi8(x[0], x[1]), _mm256_unpackhi_epi8(x[0], x[1])};
    __m256i last[] = {_mm256_unpacklo_epi8(x[2], x[3]), _mm256_unpackhi_epi8(x[2], x[3])};
    UNROLLED for (size_t j = 0; j < 2; j++) {
        v[2 * j] = (words)_mm256_unpacklo_epi16(first[j], last[j]);
        v[2 * j + 1] = (words)_mm256_unpackhi_epi16(first[j], last[j]);
    }
}

#endif
