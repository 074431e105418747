// x86-64 with AVX-VNNI as well as AVX2.
#ifdef __x86_64__

#define INTEGERS lap_integers_avxvnni
#define NARROW_PRODUCTS 0
#define SIGNED_CODES false
#define INT8_ROWS 6

#include "backend/cpu/microkernels/avx2.h"

INLINE partial_sums multiply_quad(partial_sums sums, words codes, bool is_signed, const int8_t *x,
                                  size_t quad) {
    (void)is_signed;
    return _mm256_dpbusd_avx_epi32(sums, (__m256i)codes, splat_quad(x, quad));
}

INLINE ints add_products(ints sums, words weights, words x) {
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)x, (__m256i)weights);
}

#include "backend/cpu/microkernels/integer_table.h"

#endif
