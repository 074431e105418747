// For any processor: the compiler uses the vectors that its target always has, or none.
#define ISA lap_isa_portable
#define INTEGERS lap_integers_portable
#define LANES 4
#define REGISTERS 16
#define GROUP_PANELS 1
#define NARROW_PRODUCTS 2
#define SIGNED_CODES true
#define FREE_SIGNS true
#define BIASED_DOTS false
#define CODES LAP_SIGNED_CODES
#define INT8_ROWS 4
#define INT8_VECTORS 2

#include <math.h>

#include "backend/cpu/microkernels/vector.h"

typedef int16_t partial_sums __attribute__((vector_size(sizeof(words))));

INLINE floats load_bf16(const void *data) {
    halves bits;
    memcpy(&bits, data, sizeof bits);
    return (floats)(__builtin_convertvector(bits, words) << 16);
}

INLINE floats load_f16(const void *data) {
    words bits = (words)load_bf16(data), sign = bits & 0x80000000;
    ints rest = (ints)((bits ^ sign) >> 3);
    floats subnormal = to_floats(rest) * 0x1p-37F, normal = (floats)(rest + (112 << 23));
    floats value = choose(rest < 1 << 23, subnormal, normal);
    return (floats)((words)value | sign | (words)((rest >= 31 << 23) & 0x7f800000));
}

INLINE floats at_least(floats x, floats low) {
    return choose(x < low, low, x);
}

INLINE floats at_most(floats x, floats high) {
    return choose(x > high, high, x);
}

INLINE floats square_root(floats x) {
    return (floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE void transpose(floats v[LANES]) {
    floats a = v[0], b = v[1], c = v[2], d = v[3];
    UNROLLED for (size_t i = 0; i < LANES; i++) v[i] = (floats){a[i], b[i], c[i], d[i]};
}

INLINE quad_of_floats sum_lanes(const floats v[4]) {
    quad_of_floats sums = {0};
    UNROLLED for (size_t lane = 0; lane < LANES; lane++) sums +=
        (quad_of_floats){v[0][lane], v[1][lane], v[2][lane], v[3][lane]};
    return sums;
}

static words look_up(const int8_t table[16], words v) {
    uint8_t bytes[sizeof v];
    memcpy(bytes, &v, sizeof v);
    for (size_t i = 0; i < sizeof v; i++) bytes[i] = (uint8_t)table[bytes[i]];
    return load_words(bytes);
}

INLINE partial_sums even_bytes(words v) {
    return (partial_sums)((shorts)v << 8) >> 8;
}

INLINE partial_sums odd_bytes(words v) {
    return (partial_sums)v >> 8;
}

INLINE partial_sums multiply_quad(partial_sums sums, words codes, bool is_signed, const int8_t *x,
                                  size_t quad) {
    (void)is_signed;
    words inputs = (words){0} + load_quad(x, quad);
    return sums + even_bytes(codes) * even_bytes(inputs) + odd_bytes(codes) * odd_bytes(inputs);
}

INLINE ints end_run(ints dot, partial_sums sums) {
    return dot + (((ints)((words)sums << 16) >> 16) + ((ints)sums >> 16));
}

INLINE ints load_codes(const uint8_t *x) {
    return (ints){(int8_t)x[0], (int8_t)x[1], (int8_t)x[2], (int8_t)x[3]};
}

INLINE octets to_codes(const floats v[LAP_QUAD], lap_coding c) {
    octets codes = {0};
    UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) {
        floats within =
            at_most(at_least(v[j], splat((float)(c.low - c.zero))), splat((float)(c.high - c.zero)));
        words rounded = (words)(within + ROUNDER) + (uint32_t)c.zero;
        UNROLLED for (size_t lane = 0; lane < LANES; lane++) codes[j * LANES + lane] = (uint8_t)rounded[lane];
    }
    return codes;
}

INLINE octets look_up_bytes(const words *table, octets v) {
    for (size_t i = 0; i < sizeof v; i++) v[i] = ((const uint8_t *)table)[v[i]];
    return v;
}

INLINE void interleave_bytes(words v[LAP_QUAD]) {
    uint8_t rows[LAP_QUAD][sizeof(words)], quads[sizeof(words)][LAP_QUAD];
    memcpy(rows, v, sizeof rows);
    for (size_t i = 0; i < sizeof(words); i++)
        UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) quads[i][j] = rows[j][i];
    memcpy(v, quads, sizeof quads);
}

// Two products fit 16 bits once they are made positive.
INLINE ints add_products(ints sums, words weights, words x) {
    enum { LIFT = -2 * INT8_MIN * INT8_MAX };
    words pairs = (words)((shorts)(even_bytes(weights) * even_bytes(x)) +
                          (shorts)(odd_bytes(weights) * odd_bytes(x)) + LIFT);
    return (ints)((words)sums + (pairs & UINT16_MAX) + (pairs >> 16) - 2 * LIFT);
}

#include "backend/cpu/microkernels/integer_table.h"
#include "backend/cpu/microkernels/table.h"
