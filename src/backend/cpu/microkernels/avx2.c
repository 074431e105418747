// x86-64 with AVX2, FMA and F16C.
#ifdef __x86_64__

#define ISA lap_isa_avx2
#define INTEGERS lap_integers_avx2
#define NARROW_PRODUCTS 2
#define SIGNED_CODES true
#define INT8_ROWS 4

#include "backend/cpu/microkernels/avx2.h"

// The instruction takes unsigned weights, so signed ones hand their signs to the activations.
INLINE partial_sums multiply_quad(partial_sums sums, words codes, bool is_signed, const int8_t *x,
                                  size_t quad) {
    __m256i weights = (__m256i)codes, inputs = splat_quad(x, quad);
    if (is_signed) {
        inputs = _mm256_sign_epi8(inputs, weights);
        weights = _mm256_abs_epi8(weights);
    }
    return in_order(_mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, inputs)));
}

INLINE ints end_run(ints dot, partial_sums sums) {
    return (ints)in_order(_mm256_add_epi32((__m256i)dot, _mm256_madd_epi16(sums, _mm256_set1_epi16(1))));
}

// The instruction for bytes would saturate, so these are widened.
INLINE ints add_products(ints sums, words weights, words x) {
    __m256i even =
        _mm256_madd_epi16(_mm256_srai_epi16((__m256i)((shorts)weights << 8), 8), (__m256i)((shorts)x & 0xff));
    __m256i odd = _mm256_madd_epi16(_mm256_srai_epi16((__m256i)weights, 8), (__m256i)((shorts)x >> 8));
    return (ints)in_order(_mm256_add_epi32(in_order(_mm256_add_epi32((__m256i)sums, even)), odd));
}

#include "backend/cpu/microkernels/integer_table.h"
#include "backend/cpu/microkernels/table.h"

#endif
