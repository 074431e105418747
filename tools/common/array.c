#include "array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/random.h"

size_t lap_array_count(const lap_array *array) {
    size_t count = 1;
    for (int32_t axis = 0; axis < array->rank; axis++)
        if (!LAP_MUL(count, array->shape[axis], &count)) count = SIZE_MAX;
    return count;
}

size_t lap_array_bytes(const lap_array *array) {
    size_t bytes;
    return LAP_MUL(lap_array_count(array), lap_dtype_bytes(array->dtype), &bytes) ? bytes : SIZE_MAX;
}

lap_array_text lap_array_type(const lap_array *array) {
    lap_array_text type;
    char *end = type.text + sizeof type.text - 1, *at = type.text;
    at += snprintf(at, (size_t)(end - at), "%s[", lap_dtype_name(array->dtype));
    for (int32_t axis = 0; axis < array->rank && at < end; axis++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    memcpy(LAP_MIN(at, end - 1), "]", 2);
    return type;
}

// The row-major index of the element that is at `place` in memory.
static size_t index_at(const lap_array *array, const int *order, size_t place) {
    size_t index = 0;
    for (int32_t i = array->rank - 1; i >= 0; i--) {
        size_t size = (size_t)array->shape[order[i]], stride = 1;
        for (int32_t axis = order[i] + 1; axis < array->rank; axis++) stride *= (size_t)array->shape[axis];
        index += place % size * stride;
        place /= size;
    }
    return index;
}

// False also for the order of some other rank, which a damaged program may declare for an output.
static bool moves_axes(const lap_array *array, const int *order) {
    uint64_t seen = 0;
    bool moves = false;
    for (int32_t i = 0; order && i < array->rank; i++) {
        if (order[i] >= array->rank || seen >> order[i] & 1) return false;
        seen |= (uint64_t)1 << order[i];
        moves |= order[i] != i;
    }
    return moves;
}

static void rearrange(const lap_array *array, const int *order, bool gather, const char *from, char *to) {
    size_t count = lap_array_count(array), width = lap_dtype_bytes(array->dtype);
    if (count && !moves_axes(array, order)) {
        memcpy(to, from, count * width);
        return;
    }
    for (size_t place = 0; place < count; place++) {
        size_t index = index_at(array, order, place);
        memcpy(to + (gather ? index : place) * width, from + (gather ? place : index) * width, width);
    }
}

void lap_array_gather(const lap_array *array, const int *order, const void *memory, void *elements) {
    rearrange(array, order, true, memory, elements);
}

void lap_array_scatter(const lap_array *array, const int *order, void *memory) {
    rearrange(array, order, false, array->data, memory);
}

lap_status lap_array_widen(lap_arena *arena, lap_array *array, lap_error *error) {
    size_t count = lap_array_count(array);
    const uint16_t *narrow = array->data;
    uint32_t *wide = LAP_NEW(arena, uint32_t, count);
    if (!wide) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) wide[i] = (uint32_t)narrow[i] << 16;
    array->dtype = LAP_DTYPE_F32;
    array->data = wide;
    return LAP_OK;
}

lap_status lap_array_narrow(lap_arena *arena, lap_array *array, lap_error *error) {
    size_t count = lap_array_count(array);
    const float *wide = array->data;
    uint16_t *narrow = LAP_NEW(arena, uint16_t, count);
    if (!narrow) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &wide[i], sizeof bits);
        narrow[i] = isnan(wide[i]) ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
    array->dtype = LAP_DTYPE_BF16;
    array->data = narrow;
    return LAP_OK;
}

// The little-endian bits of 1.
static uint64_t one(lap_dtype dtype) {
    switch (dtype) {
    case LAP_DTYPE_F16: return 0x3c00;
    case LAP_DTYPE_BF16: return 0x3f80;
    case LAP_DTYPE_F32: return 0x3f800000;
    case LAP_DTYPE_F64: return 0x3ff0000000000000;
    default: return 1;
    }
}

// A float has either sign, and lies within four powers of two below 1.
static uint64_t draw(lap_dtype dtype, uint64_t *seed) {
    uint64_t unit = one(dtype), octave = unit & -unit, sign = lap_random(seed) & 1;
    return unit == 1 ? sign
                     : sign << (8 * lap_dtype_bytes(dtype) - 1) | (unit - lap_random(seed) % (4 * octave));
}

// Without a seed, ones.
static lap_status make_inputs(lap_arena *arena, const lap_method_info *method, uint64_t *seed,
                              lap_array **inputs, lap_error *error) {
    *inputs = LAP_NEW(arena, lap_array, method->input_count);
    if (!*inputs) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < method->input_count; i++) {
        lap_array input = method->inputs[i];
        size_t bytes = lap_array_bytes(&input), width = lap_dtype_bytes(input.dtype);
        char *data = LAP_NEW(arena, char, bytes);
        if (!data) return LAP_NO_MEMORY(error);
        for (size_t at = 0; at < bytes; at += width)
            memcpy(data + at, &(uint64_t){seed && input.rank ? draw(input.dtype, seed) : one(input.dtype)},
                   width);
        input.data = data;
        (*inputs)[i] = input;
    }
    return LAP_OK;
}

lap_status lap_inputs_of_ones(lap_arena *arena, const lap_method_info *method, lap_array **inputs,
                              lap_error *error) {
    return make_inputs(arena, method, NULL, inputs, error);
}

lap_status lap_inputs_at_random(lap_arena *arena, const lap_method_info *method, lap_array **inputs,
                                lap_error *error) {
    return make_inputs(arena, method, &(uint64_t){0}, inputs, error);
}

static const lap_method_info *method_named(const lap_module *module, const char *name) {
    const lap_method_info *method;
    for (size_t i = 0; (method = lap_module_method(module, i)); i++)
        if (strcmp(method->name, name ? name : "forward") == 0) return method;
    return name ? NULL : lap_module_method(module, 0);
}

lap_status lap_method_find(const lap_module *module, const char *name, const lap_method_info **method,
                           lap_error *error) {
    *method = method_named(module, name);
    if (*method) return LAP_OK;
    char list[sizeof error->message / 2] = "none";
    const lap_method_info *other;
    for (size_t i = 0, used = 0; used < sizeof list && (other = lap_module_method(module, i)); i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", other->name);
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the program has no method '%s'; it has %s",
                    name ? name : "forward", list);
}
