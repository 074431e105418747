// x86-64 with AVX-512 F, BW, DQ and VL.
#ifdef __x86_64__

#define ISA lap_isa_avx512
#define INTEGERS lap_integers_avx512bw
#define NARROW_PRODUCTS 2
#define SIGNED_CODES true

#include "backend/cpu/microkernels/avx512.h"

// The instruction takes unsigned weights, so signed ones hand their signs to the activations.
INLINE partial_sums multiply_quad(partial_sums sums, words codes, bool is_signed, const int8_t *x,
                                  size_t quad) {
    __m512i weights = (__m512i)codes, inputs = splat_quad(x, quad);
    if (is_signed) {
        __m512i negated = _mm512_sub_epi8(_mm512_setzero_si512(), inputs); // once for all the panels
        inputs = _mm512_mask_blend_epi8(_mm512_movepi8_mask(weights), inputs, negated);
        weights = _mm512_abs_epi8(weights);
    }
    return in_order(_mm512_add_epi16(sums, _mm512_maddubs_epi16(weights, inputs)));
}

INLINE ints end_run(ints dot, partial_sums sums) {
    return (ints)in_order(_mm512_add_epi32((__m512i)dot, _mm512_madd_epi16(sums, _mm512_set1_epi16(1))));
}

// The instruction for bytes would saturate, so these are widened.
INLINE ints add_products(ints sums, words weights, words x) {
    __m512i even =
        _mm512_madd_epi16(_mm512_srai_epi16((__m512i)((shorts)weights << 8), 8), (__m512i)((shorts)x & 0xff));
    __m512i odd = _mm512_madd_epi16(_mm512_srai_epi16((__m512i)weights, 8), (__m512i)((shorts)x >> 8));
    return (ints)in_order(_mm512_add_epi32(in_order(_mm512_add_epi32((__m512i)sums, even)), odd));
}

#include "backend/cpu/microkernels/integer_table.h"
#include "backend/cpu/microkernels/table.h"

#endif
