// x86-64 with VNNI as well as AVX-512.
#ifdef __x86_64__

#define INTEGERS lap_integers_avx512
#define NARROW_PRODUCTS 0
#define SIGNED_CODES false

#include "backend/cpu/microkernels/avx512.h"

INLINE partial_sums multiply_quad(partial_sums sums, words codes, bool is_signed, const int8_t *x,
                                  size_t quad) {
    (void)is_signed;
    return _mm512_dpbusd_epi32(sums, (__m512i)codes, splat_quad(x, quad));
}

INLINE ints add_products(ints sums, words weights, words x) {
    return (ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)x, (__m512i)weights);
}

#include "backend/cpu/microkernels/integer_table.h"

#endif
