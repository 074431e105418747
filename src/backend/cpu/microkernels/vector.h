// Vectors of LANES 32-bit lanes, in the extension that GCC and Clang share.
//
// An instruction set's file defines LANES and REGISTERS, the number of vectors that the processor holds, and
// includes this. It then defines the few things that the extension cannot say, and includes the tables.
//
// table.h builds the float microkernels, under the name ISA, from:
//
//   floats load_f16(const void *data), and load_bf16
//   load_few and store_few, unless LANES is 4
//   floats at_least(floats x, floats low), and at_most   x, unless it is beyond the limit
//   floats clamp(floats x, float low, float high)        if OWN_CLAMP is defined
//   floats square_root(floats x)
//   void transpose(floats v[LANES])
//   quad_of_floats sum_lanes(const floats v[4])          the sum of the lanes of each
//
// integer_table.h builds the quantized microkernels, under the name INTEGERS, from load_f16 and:
//
//   FEWER            another set's table for few tokens, if this one would have the same GEMV
//   GROUP_PANELS     how many panels the GEMM multiplies by a microtile of tokens at once
//   NARROW_PRODUCTS  how many of a quad's products go into each partial sum, if those are 16-bit numbers that
//                    `ints end_run(ints dot, partial_sums)` adds to the dot in time; 0 if they have 32 bits
//   SIGNED_CODES     true if codes that fill a byte are multiplied as signed; unsigned ones are then below 64
//   FREE_SIGNS       true if all codes are multiplied as signed
//   BIASED_DOTS      true if `floats fused_multiply_add(a, b, c)` is faster than converting integers
//
//   words look_up(const int8_t table[16], words v)       for each byte
//   partial_sums                                         a type, which starts zeroed
//   partial_sums multiply_quad(partial_sums sums, words codes, bool is_signed, const int8_t *x, size_t quad)
//       adds to each lane the products of its four bytes with those of quad `quad` of x
//
// It also builds those for statically quantized layers, whose sums are exact for any bytes, from:
//
//   CODES                    the lap_codes of activations
//   INT8_ROWS, INT8_VECTORS  the size of a microtile: an even number of rows, and 1, 2 or 4 vectors
//
//   ints load_codes(const uint8_t *x)
//   octets to_codes(const floats v[4], lap_coding c)     rounds to even, adds the zero point, and clamps
//   store_octets, if MASKED_OCTETS is defined
//   octets look_up_bytes(const words *table, octets v)   in a table of 256
//   void interleave_bytes(words v[4])                    quad i of the four gets byte i of each
//   ints add_products(ints sums, words weights, words x) adds to each lane the products of its four bytes
//
// int8_gemm.h has defaults for the rest, which SPLIT_SUMS, LANE_PRODUCTS and STEP_BYTES replace.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_VECTOR_H
#define LAP_BACKEND_CPU_MICROKERNELS_VECTOR_H

// GCC's partial redundancy elimination keeps a copy of each sum for each type that it is cast to, and its
// shrink-wrapping saves registers inside loops. clang-tidy would refuse these as flags, and before GCC 12 the
// pragma drops the other flags.
#if !defined(__clang__) && __GNUC__ >= 12
#pragma GCC optimize("no-tree-pre", "no-shrink-wrap-separate")
#endif

#include <string.h>

#include "backend/cpu/microkernels/int8.h"

// Loops are written once for any type and tile, and specialised by inlining them with constant arguments.
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__ // given a count, it unrolls a loop before inlining has shown how long that is
#define UNROLLED _Pragma("clang loop unroll(full)")
#elif defined(__SANITIZE_ADDRESS__) // GCC warns of loops that its checks keep it from unrolling
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

// Adding it to a small float rounds that to an integer, which appears in the low bits of the sum.
#define ROUNDER 0x1.8p23F

enum {
    GEMV_TOKENS = 3,      // at most, in the quantized GEMV: the activations of more would not stay in L1
    MICROTILE_TOKENS = 4, // of the quantized GEMM, whose accumulators stay in registers
};

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t shorts __attribute__((vector_size(4 * LANES)));
typedef uint8_t octets __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
typedef float quad_of_floats __attribute__((vector_size(16)));

INLINE words load_words(const void *data) {
    words v;
    memcpy(&v, data, sizeof v);
    return v;
}

INLINE floats load_floats(const void *data) {
    return (floats)load_words(data);
}

INLINE void store_floats(void *data, floats v) {
    memcpy(data, &v, sizeof v);
}

// The first `count` lanes, from 1 to LANES - 1. Loading gives zeros in the rest.
INLINE floats load_few(const void *data, size_t count);
INLINE void store_few(void *data, floats v, size_t count);

#if LANES == 4
INLINE floats load_few(const void *data, size_t count) {
    const lap_element *x = data;
    return (floats)(words){x[0].bits, count > 1 ? x[1].bits : 0, count > 2 ? x[2].bits : 0};
}

INLINE void store_few(void *data, floats v, size_t count) {
    UNROLLED for (size_t lane = 0; lane < LANES - 1; lane++) if (lane < count)((lap_element *)data)[lane]
        .bits = ((words)v)[lane];
}
#endif

// A whole vector, unless fewer elements are left.
INLINE floats load_part(const void *data, size_t left) {
    return __builtin_expect(left >= LANES, true) ? load_floats(data) : load_few(data, left);
}

INLINE void store_part(void *data, floats v, size_t left) {
    if (__builtin_expect(left >= LANES, true))
        store_floats(data, v);
    else
        store_few(data, v, left);
}

// The first `count` bytes.
#ifndef MASKED_OCTETS
INLINE void store_octets(void *data, octets v, size_t count) {
    memcpy(data, &v, count);
}
#endif

// On x86, GCC would load a vector again for each instruction that uses it.
INLINE floats in_register(floats v) {
#ifdef __AVX2__
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE floats to_floats(ints v) {
    return __builtin_convertvector(v, floats);
}

INLINE floats splat(float value) {
    return value - (floats){0};
}

INLINE floats choose(ints mask, floats if_set, floats otherwise) {
    return (floats)((mask & (ints)if_set) | (~mask & (ints)otherwise));
}

INLINE ints first_lanes(size_t count) {
    static const int32_t lanes[LAP_MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ints)load_words(lanes) < (int32_t)count;
}

INLINE uint32_t load_quad(const void *x, size_t quad) {
    uint32_t bytes;
    memcpy(&bytes, (const char *)x + 4 * quad, sizeof bytes);
    return bytes;
}

#endif
