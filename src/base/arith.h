// Integer helpers, and checked arithmetic for sizes that come from files.
#ifndef LAP_BASE_ARITH_H
#define LAP_BASE_ARITH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LAP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LAP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LAP_MAX(a, b) ((a) > (b) ? (a) : (b))

#define LAP_KIB ((size_t)1 << 10)
#define LAP_MIB ((size_t)1 << 20)

// These store the result, and are false if it does not fit the type of `*result`.
#define LAP_ADD(a, b, result) (!__builtin_add_overflow(a, b, result))
#define LAP_MUL(a, b, result) (!__builtin_mul_overflow(a, b, result))

static inline size_t lap_div_up(size_t n, size_t step) {
    return n / step + (n % step != 0);
}

static inline size_t lap_round_up(size_t n, size_t step) {
    return lap_div_up(n, step) * step;
}

// For messages, which round a need up and what there is down.
static inline unsigned long long lap_mib_up(uint64_t bytes) {
    return bytes / LAP_MIB + (bytes % LAP_MIB != 0);
}

static inline unsigned long long lap_mib_down(uint64_t bytes) {
    return bytes / LAP_MIB;
}

// The smallest power of two that is at least `n`.
static inline size_t lap_power_of_two(size_t n) {
    size_t power = 1;
    while (power < n) power *= 2;
    return power;
}

#endif
