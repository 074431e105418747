#include "import/core/dtype.h"

#include <string.h>

#include "base/arith.h"

static const struct {
    const char *name;
    size_t bytes;
    bool is_float;
} dtypes[] = {
    [LAP_DTYPE_U8] = {"uint8", 1, false},   [LAP_DTYPE_I8] = {"int8", 1, false},
    [LAP_DTYPE_I16] = {"int16", 2, false},  [LAP_DTYPE_I32] = {"int32", 4, false},
    [LAP_DTYPE_I64] = {"int64", 8, false},  [LAP_DTYPE_F16] = {"float16", 2, true},
    [LAP_DTYPE_F32] = {"float32", 4, true}, [LAP_DTYPE_F64] = {"float64", 8, true},
    [LAP_DTYPE_BOOL] = {"bool", 1, false},  [LAP_DTYPE_BF16] = {"bfloat16", 2, true},
};

const char *lap_dtype_name(lap_dtype dtype) {
    return (size_t)dtype < LAP_COUNT(dtypes) ? dtypes[dtype].name : NULL;
}

size_t lap_dtype_bytes(lap_dtype dtype) {
    return (size_t)dtype < LAP_COUNT(dtypes) ? dtypes[dtype].bytes : 0;
}

lap_type lap_dtype_type(lap_dtype dtype) {
    if (dtype == LAP_DTYPE_F64) return LAP_F64;
    return (size_t)dtype < LAP_COUNT(dtypes) && dtypes[dtype].is_float ? LAP_F32 : LAP_I32;
}

// Each source element is `x` to the expression.
#define CONVERT(from, to, expression)                              \
    for (size_t i = 0; i < count; i++) {                           \
        from x;                                                    \
        memcpy(&x, (const char *)source + i * sizeof x, sizeof x); \
        to y = (to)(expression);                                   \
        memcpy((char *)target + i * sizeof y, &y, sizeof y);       \
    }

bool lap_dtype_fits_i32(lap_dtype dtype, const void *source, size_t count) {
    for (size_t i = 0; dtype == LAP_DTYPE_I64 && i < count; i++) {
        int64_t x = lap_element_load(LAP_I64, source, (int64_t)i).i;
        if (x < INT32_MIN || x > INT32_MAX) return false;
    }
    return true;
}

void lap_dtype_load(lap_dtype dtype, const void *source, lap_type type, void *target, size_t count) {
    if (lap_type_is_wide(type)) {
        CONVERT(uint64_t, uint64_t, x)
        return;
    }
    switch (dtype) {
    case LAP_DTYPE_BOOL: CONVERT(uint8_t, int32_t, x != 0) break;
    case LAP_DTYPE_U8: CONVERT(uint8_t, int32_t, x) break;
    case LAP_DTYPE_I8: CONVERT(int8_t, int32_t, x) break;
    case LAP_DTYPE_I16: CONVERT(int16_t, int32_t, x) break;
    case LAP_DTYPE_I64: CONVERT(int64_t, int32_t, x) break;
    case LAP_DTYPE_F64: CONVERT(double, float, x) break;
    case LAP_DTYPE_F16: lap_type_decode(LAP_F16, source, target, count); break;
    case LAP_DTYPE_BF16: lap_type_decode(LAP_BF16, source, target, count); break;
    default:
        if (count) memmove(target, source, count * sizeof(uint32_t));
    }
}

lap_scalar lap_dtype_element(lap_dtype dtype, const void *source) {
    lap_type type = dtype == LAP_DTYPE_I64 ? LAP_I64 : lap_dtype_type(dtype);
    lap_scalar memory;
    lap_dtype_load(dtype, source, type, &memory, 1);
    return lap_element_load(type, &memory, 0);
}

void lap_dtype_store(lap_type type, const void *source, lap_dtype dtype, void *target, size_t count) {
    if (lap_type_is_wide(type)) {
        CONVERT(uint64_t, uint64_t, x)
        return;
    }
    switch (dtype) {
    case LAP_DTYPE_BOOL:
    case LAP_DTYPE_U8:
    case LAP_DTYPE_I8: CONVERT(int32_t, uint8_t, x) break;
    case LAP_DTYPE_I16: CONVERT(int32_t, int16_t, x) break;
    case LAP_DTYPE_I64: CONVERT(int32_t, int64_t, x) break;
    case LAP_DTYPE_F64: CONVERT(float, double, x) break;
    case LAP_DTYPE_F16: lap_type_encode(LAP_F16, source, target, count); break;
    case LAP_DTYPE_BF16: lap_type_encode(LAP_BF16, source, target, count); break;
    default:
        if (count) memmove(target, source, count * sizeof(uint32_t));
    }
}
