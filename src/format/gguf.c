#include "format/gguf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/cursor.h"
#include "format/checks.h"
#include "tensor/half.h"

enum { MAX_VALUES = 1 << 16, MAX_STRINGS = 1 << 23, MAX_DIMENSIONS = 4, DEFAULT_ALIGNMENT = 32 };

static const uint32_t type_ids[LAP_TYPE_COUNT] = {
    [LAP_F32] = 0,     [LAP_F16] = 1,   [LAP_BF16] = 30, [LAP_I32] = 26,    [LAP_Q4_0] = 2,  [LAP_Q4_1] = 3,
    [LAP_Q5_0] = 6,    [LAP_Q5_1] = 7,  [LAP_Q8_0] = 8,  [LAP_Q4_K] = 12,   [LAP_Q5_K] = 13, [LAP_Q6_K] = 14,
    [LAP_IQ4_NL] = 20, [LAP_Q2_K] = 10, [LAP_Q3_K] = 11, [LAP_IQ4_XS] = 23,
};

// The names of the tensor types that Lapilli lacks, for the error that refuses them.
static const char *const other_types[] = {
    [9] = "Q8_1",   [15] = "Q8_K",  [16] = "IQ2_XXS", [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S",
    [21] = "IQ3_S", [22] = "IQ2_S", [24] = "I8",      [25] = "I16",    [27] = "I64",     [28] = "F64",
    [29] = "IQ1_M", [34] = "TQ1_0", [35] = "TQ2_0",   [39] = "MXFP4",  [40] = "NVFP4",   [41] = "Q1_0",
};

// The size of a value of each kind. That of a string counts only its length field.
static const uint8_t kind_bytes[] = {
    [LAP_GGUF_U8] = 1,     [LAP_GGUF_I8] = 1,  [LAP_GGUF_U16] = 2, [LAP_GGUF_I16] = 2,
    [LAP_GGUF_U32] = 4,    [LAP_GGUF_I32] = 4, [LAP_GGUF_F32] = 4, [LAP_GGUF_BOOL] = 1,
    [LAP_GGUF_STRING] = 8, [LAP_GGUF_U64] = 8, [LAP_GGUF_I64] = 8, [LAP_GGUF_F64] = 8,
};

typedef struct reader {
    lap_cursor in;
    lap_arena *arena;
    lap_error *error;
    uint64_t tensor_count;
    size_t string_count;
} reader;

static lap_gguf_string take_string(lap_cursor *in) {
    uint64_t length = lap_take_u64(in);
    return (lap_gguf_string){(const char *)lap_take(in, length), (size_t)length};
}

static lap_status read_name(reader *r, const char **name) {
    lap_gguf_string string = take_string(&r->in);
    if (r->in.failed) return LAP_TRUNCATED(r->error);
    return lap_read_name(r->arena, string.text, string.length, name, r->error);
}

static lap_status read_strings(reader *r, lap_gguf_value *value) {
    r->string_count += value->count;
    if (r->string_count > MAX_STRINGS)
        return LAP_DAMAGED(r->error, "it lists more than %d strings", MAX_STRINGS);
    lap_gguf_string *strings = LAP_NEW(r->arena, lap_gguf_string, value->count);
    if (!strings) return LAP_NO_MEMORY(r->error);
    for (size_t i = 0; i < value->count; i++) strings[i] = take_string(&r->in);
    value->strings = strings;
    return r->in.failed ? LAP_TRUNCATED(r->error) : LAP_OK;
}

static lap_status read_value(reader *r, lap_gguf_value *value) {
    LAP_TRY(read_name(r, &value->key));
    uint32_t kind = lap_take_u32(&r->in);
    uint64_t count = 1;
    value->is_array = kind == LAP_GGUF_ARRAY;
    if (value->is_array) {
        kind = lap_take_u32(&r->in);
        count = lap_take_u64(&r->in);
    }
    if (kind == LAP_GGUF_ARRAY)
        return LAP_FAIL(r->error, LAP_ERROR_UNSUPPORTED, "'%s' is an array of arrays, which is not supported",
                        value->key);
    if (kind >= LAP_COUNT(kind_bytes))
        return LAP_DAMAGED(r->error, "'%s' has the unknown value type %" PRIu32, value->key, kind);
    r->in.failed |= count > lap_cursor_left(&r->in) / kind_bytes[kind];
    if (r->in.failed) return LAP_TRUNCATED(r->error);
    value->kind = (lap_gguf_kind)kind;
    value->count = (size_t)count;
    if (kind == LAP_GGUF_STRING) return read_strings(r, value);
    value->numbers = lap_take(&r->in, count * kind_bytes[kind]);
    return LAP_OK;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const lap_gguf_value *)a)->key, ((const lap_gguf_value *)b)->key);
}

static lap_status check_version(uint32_t version, lap_error *error) {
    if (version == 2 || version == 3) return LAP_OK;
    if (version != 0 && (version & 0xffffff) == 0)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "big-endian GGUF is not supported");
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "GGUF version %" PRIu32 " is not supported, only 2 and 3",
                    version);
}

static lap_status read_metadata(reader *r, lap_gguf *gguf) {
    *gguf = (lap_gguf){0};
    if (!lap_is_gguf(r->in.data, r->in.size)) return LAP_FAIL(r->error, LAP_ERROR_FORMAT, "not a GGUF file");
    lap_take_u32(&r->in);
    uint32_t version = lap_take_u32(&r->in);
    r->tensor_count = lap_take_u64(&r->in);
    uint64_t count = lap_take_u64(&r->in);
    if (r->in.failed) return LAP_TRUNCATED(r->error);
    LAP_TRY(check_version(version, r->error));
    if (count > MAX_VALUES) return LAP_DAMAGED(r->error, "it lists more than %d keys", MAX_VALUES);

    lap_gguf_value *values = LAP_NEW(r->arena, lap_gguf_value, (size_t)count);
    if (!values) return LAP_NO_MEMORY(r->error);
    lap_status status = LAP_OK;
    size_t whole = 0;
    while (whole < count && (status = read_value(r, &values[whole])) == LAP_OK) whole++;
    qsort(values, whole, sizeof *values, compare_keys);
    *gguf = (lap_gguf){.values = values, .value_count = whole};
    LAP_TRY(status);
    for (size_t i = 1; i < count; i++)
        if (compare_keys(&values[i - 1], &values[i]) == 0)
            return LAP_DAMAGED(r->error, "it has the key '%s' twice", values[i].key);
    return LAP_OK;
}

static lap_status set_type(lap_tensor *tensor, uint32_t id, lap_error *error) {
    for (tensor->type = 0; tensor->type < LAP_Q8_CACHE; tensor->type++)
        if (type_ids[tensor->type] == id) return LAP_OK;
    if (id >= LAP_COUNT(other_types) || !other_types[id])
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "tensor '%s' has the unknown type %" PRIu32,
                        tensor->name, id);
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "tensor '%s' has type %s, which is not supported; use a Q4_0, Q4_K_M, Q8_0 or F16 file",
                    tensor->name, other_types[id]);
}

static lap_status read_tensor(reader *r, lap_tensor *tensor, uint64_t *offset) {
    LAP_TRY(read_name(r, &tensor->name));
    uint32_t rank = lap_take_u32(&r->in);
    if (rank > MAX_DIMENSIONS)
        return LAP_DAMAGED(r->error, "tensor '%s' has %" PRIu32 " dimensions", tensor->name, rank);
    tensor->shape.rank = (int)rank;
    for (uint32_t i = rank; i-- > 0;) tensor->shape.size[i] = lap_take_signed(&r->in, 8);
    uint32_t type = lap_take_u32(&r->in);
    *offset = lap_take_u64(&r->in);
    if (r->in.failed) return LAP_TRUNCATED(r->error);
    LAP_TRY(set_type(tensor, type, r->error));
    return lap_check_shape(tensor, r->error);
}

static lap_status read_alignment(const lap_gguf *gguf, size_t *alignment, lap_error *error) {
    const lap_gguf_value *value = lap_gguf_get(gguf, "general.alignment");
    int64_t bytes = DEFAULT_ALIGNMENT;
    if ((value && !lap_gguf_integer(value, 0, &bytes)) || bytes < 1 || bytes > INT32_MAX ||
        bytes & (bytes - 1))
        return LAP_DAMAGED(error, "general.alignment is not a power of two");
    *alignment = (size_t)bytes;
    return LAP_OK;
}

static lap_status read_tensors(reader *r, lap_gguf *gguf) {
    size_t alignment, count = (size_t)r->tensor_count;
    LAP_TRY(read_alignment(gguf, &alignment, r->error));
    lap_tensor *tensors;
    LAP_TRY(lap_new_tensors(r->arena, r->tensor_count, &tensors, r->error));
    uint64_t *offsets = LAP_NEW(r->arena, uint64_t, count);
    if (!offsets) return LAP_NO_MEMORY(r->error);
    for (size_t i = 0; i < count; i++) LAP_TRY(read_tensor(r, &tensors[i], &offsets[i]));

    size_t start = lap_round_up(r->in.at, alignment);
    // Last first, so that a truncated file is told its full size.
    for (size_t i = count; i-- > 0;) {
        if (offsets[i] % alignment != 0)
            return LAP_DAMAGED(r->error, "tensor '%s' is not aligned", tensors[i].name);
        lap_status status = lap_check_range(offsets[i], (uint64_t)start + lap_tensor_bytes(&tensors[i]),
                                            r->in.size, r->error);
        r->in.failed = status != LAP_OK;
        LAP_TRY(status);
        tensors[i].data = r->in.data + start + offsets[i];
    }
    gguf->tensors = tensors;
    gguf->tensor_count = count;
    return LAP_OK;
}

bool lap_is_gguf(const uint8_t *data, size_t size) {
    return size >= 4 && memcmp(data, "GGUF", 4) == 0;
}

lap_status lap_gguf_parse_metadata(lap_arena *arena, const uint8_t *data, size_t size, lap_gguf *gguf,
                                   lap_error *error) {
    reader r = {.in = lap_cursor_at(data, size, 0), .arena = arena, .error = error};
    lap_status status = read_metadata(&r, gguf);
    gguf->truncated = r.in.failed;
    return status;
}

lap_status lap_gguf_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_gguf *gguf,
                          lap_error *error) {
    reader r = {.in = lap_cursor_at(data, size, 0), .arena = arena, .error = error};
    lap_status status = read_metadata(&r, gguf);
    if (status == LAP_OK) status = read_tensors(&r, gguf);
    gguf->truncated = r.in.failed;
    return status;
}

const lap_gguf_value *lap_gguf_get(const lap_gguf *gguf, const char *key) {
    if (gguf->value_count == 0) return NULL;
    return bsearch(&(lap_gguf_value){.key = key}, gguf->values, gguf->value_count, sizeof *gguf->values,
                   compare_keys);
}

static bool find_number(const lap_gguf_value *value, size_t index, lap_cursor *item) {
    if (!value || index >= value->count || value->kind == LAP_GGUF_STRING) return false;
    *item = lap_cursor_at(value->numbers + index * kind_bytes[value->kind], kind_bytes[value->kind], 0);
    return true;
}

bool lap_gguf_integer(const lap_gguf_value *value, size_t index, int64_t *result) {
    lap_cursor item;
    if (!find_number(value, index, &item)) return false;
    switch (value->kind) {
    case LAP_GGUF_F32:
    case LAP_GGUF_F64: return false;
    case LAP_GGUF_I8:
    case LAP_GGUF_I16:
    case LAP_GGUF_I32:
    case LAP_GGUF_I64: *result = lap_take_signed(&item, item.size); return true;
    default: return LAP_ADD(lap_take_unsigned(&item, item.size), 0, result);
    }
}

bool lap_gguf_number(const lap_gguf_value *value, size_t index, double *result) {
    lap_cursor item;
    int64_t whole;
    if (!find_number(value, index, &item)) return false;
    if (value->kind == LAP_GGUF_F32)
        *result = lap_float_from_bits(lap_take_u32(&item));
    else if (value->kind == LAP_GGUF_F64)
        memcpy(result, &(uint64_t){lap_take_u64(&item)}, sizeof *result);
    else if (lap_gguf_integer(value, index, &whole))
        *result = (double)whole;
    else
        return false;
    return true;
}

bool lap_gguf_text(const lap_gguf_value *value, size_t index, lap_gguf_string *result) {
    if (!value || index >= value->count || value->kind != LAP_GGUF_STRING) return false;
    *result = value->strings[index];
    return true;
}

uint32_t lap_gguf_type_id(lap_type type) {
    return type_ids[type];
}
