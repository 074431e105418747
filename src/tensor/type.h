// Element types. A quantized type stores a row as blocks of elements; any other has blocks of one.
#ifndef LAP_TENSOR_TYPE_H
#define LAP_TENSOR_TYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum lap_type {
    LAP_F32,
    LAP_F16,
    LAP_BF16,
    LAP_I32,
    LAP_Q4_0,
    LAP_Q4_1,
    LAP_Q5_0,
    LAP_Q5_1,
    LAP_Q8_0,
    LAP_Q4_K,
    LAP_Q5_K,
    LAP_Q6_K,
    LAP_IQ4_NL,
    LAP_Q2_K,
    LAP_Q3_K,
    LAP_IQ4_XS,
    LAP_Q8_CACHE, // only for KV caches, and in no model: see tensor/cache.h
    LAP_F64,      // these two are "wide": only imported programs have them, and only the CPU computes them
    LAP_I64,
    LAP_TYPE_COUNT,
} lap_type;

typedef struct lap_type_info {
    const char *name;
    uint32_t block_elements, block_bytes;
} lap_type_info;

extern const lap_type_info lap_types[LAP_TYPE_COUNT];

static inline bool lap_type_is_quantized(lap_type type) {
    return lap_types[type].block_elements > 1;
}

static inline bool lap_type_is_integer(lap_type type) {
    return type == LAP_I32 || type == LAP_I64;
}

static inline bool lap_type_is_wide(lap_type type) {
    return type == LAP_F64 || type == LAP_I64;
}

// Whether graphs compute in it, and do not only store it.
static inline bool lap_type_is_computed(lap_type type) {
    return type == LAP_F32 || type == LAP_I32 || lap_type_is_wide(type);
}

// Here and below, `elements` is a multiple of the type's block.
static inline size_t lap_type_bytes(lap_type type, size_t elements) {
    return elements / lap_types[type].block_elements * lap_types[type].block_bytes;
}

// Stored elements to floats. `source` needs no alignment.
void lap_type_decode(lap_type type, const void *source, float *target, size_t elements);

// Floats to stored elements: F32, F16, BF16, Q4_0, Q5_0, Q8_0, Q4_K or Q6_K. The quantized types take NaN as
// 0, and saturate at the largest f16.
void lap_type_encode(lap_type type, const float *source, void *target, size_t elements);

#endif
