// The parts of the conformance suite's table, and the short names that they write flags with.
#ifndef LAP_VERIFY_CONFORMANCE_CASES_H
#define LAP_VERIFY_CONFORMANCE_CASES_H

#include "base/arith.h"
#include "verify/conformance/builders.h"

enum {
    VIEW = LAP_CASE_VIEW,
    UNALIGNED = LAP_CASE_UNALIGNED,
    LARGE = LAP_CASE_LARGE,
    EXACT = LAP_CASE_EXACT,
    HALVES = LAP_CASE_HALVES,
    BY_TOKEN = LAP_CASE_BY_TOKEN,
    F32_CACHE = LAP_CASE_F32_CACHE,
    Q8_CACHE = LAP_CASE_Q8_CACHE,
    GELU = LAP_CASE_GELU,
    TRANSPOSED = LAP_CASE_TRANSPOSED,
    MIXED = LAP_CASE_MIXED,
    SPLIT = LAP_CASE_SPLIT,
    EXTREME = LAP_CASE_EXTREME,
    PERMUTED = LAP_CASE_PERMUTED,
    STEPPED = LAP_CASE_STEPPED,
    BROADCAST = LAP_CASE_BROADCAST,
    INTEGERS = LAP_CASE_INTEGERS,
    TIES = LAP_CASE_TIES,
    SPECIAL = LAP_CASE_SPECIAL,
    RING = LAP_CASE_RING,
    UNMASKED = LAP_CASE_UNMASKED,
    BIASED = LAP_CASE_BIASED,
    ROUNDED = LAP_CASE_ROUNDED,
};

// clang-format off
#define SHAPE(...) {sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}}
#define SQUARE(size, stride, padding, dilation) \
    {{1, size, size}, {1, stride, stride}, {0, padding, padding}, {1, dilation, dilation}}
#define ROW(size, stride, padding, dilation) {{1, 1, size}, {1, 1, stride}, {0, 0, padding}, {1, 1, dilation}}
#define UNEVEN {{2, 3, 2}, {2, 1, 3}, {1, 0, 1}, {1, 2, 1}}
#define PLAIN false, -INFINITY, INFINITY
// clang-format on

typedef struct lap_case_list {
    const lap_case *items;
    size_t count;
} lap_case_list;

extern const lap_case_list lap_fused_cases, lap_primitive_cases, lap_quantized_cases;

#endif
