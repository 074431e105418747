// Single elements of the types that graphs compute in. No address needs alignment.
#ifndef LAP_TENSOR_ELEMENT_H
#define LAP_TENSOR_ELEMENT_H

#include <string.h>

#include "tensor/type.h"

// Holds any element exactly: `i` one of an integer type, and `f` one of a float type.
typedef union lap_scalar {
    double f;
    int64_t i;
} lap_scalar;

static inline lap_scalar lap_element_load(lap_type type, const void *elements, int64_t index) {
    lap_scalar x;
    union {
        float f;
        int32_t i;
    } narrow;
    if (lap_type_is_wide(type)) return memcpy(&x, (const char *)elements + index * 8, sizeof x), x;
    memcpy(&narrow, (const char *)elements + index * 4, sizeof narrow);
    return type == LAP_I32 ? (lap_scalar){.i = narrow.i} : (lap_scalar){.f = narrow.f};
}

// A float is rounded to the type, and an integer keeps its low bits.
static inline void lap_element_store(lap_type type, void *elements, int64_t index, lap_scalar x) {
    if (lap_type_is_wide(type))
        memcpy((char *)elements + index * 8, &x, sizeof x);
    else if (type == LAP_I32)
        memcpy((char *)elements + index * 4, &(uint32_t){(uint32_t)x.i}, sizeof(uint32_t));
    else
        memcpy((char *)elements + index * 4, &(float){(float)x.f}, sizeof(float));
}

#endif
