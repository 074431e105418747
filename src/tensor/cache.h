// The blocks of an 8-bit KV cache. They are whole words, which is what a shader can store.
//
// A scale has only four significant bits. So an element is exact as an f16, and every device rounds alike.
#ifndef LAP_TENSOR_CACHE_H
#define LAP_TENSOR_CACHE_H

#include "tensor/type.h"

enum { LAP_CACHE_BLOCK = 32 };

typedef struct lap_cache_block {
    float scale;
    int8_t code[LAP_CACHE_BLOCK];
} lap_cache_block;

// Values saturate near the largest f16. A NaN makes its whole block NaN.
void lap_cache_encode(const float *source, lap_cache_block *target, size_t elements);
void lap_cache_decode(const lap_cache_block *source, float *target, size_t elements);

// Stores a row in a cache of any type: f32, f16, which saturates, or 8-bit.
void lap_cache_store(lap_type type, const float *source, void *target, size_t elements);

#endif
