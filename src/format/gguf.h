// Reads GGUF, versions 2 and 3.
#ifndef LAP_FORMAT_GGUF_H
#define LAP_FORMAT_GGUF_H

#include "base/arena.h"
#include "base/error.h"
#include "tensor/tensor.h"

// As the format numbers them.
typedef enum lap_gguf_kind {
    LAP_GGUF_U8,
    LAP_GGUF_I8,
    LAP_GGUF_U16,
    LAP_GGUF_I16,
    LAP_GGUF_U32,
    LAP_GGUF_I32,
    LAP_GGUF_F32,
    LAP_GGUF_BOOL,
    LAP_GGUF_STRING,
    LAP_GGUF_ARRAY,
    LAP_GGUF_U64,
    LAP_GGUF_I64,
    LAP_GGUF_F64,
} lap_gguf_kind;

// Not NUL-terminated.
typedef struct lap_gguf_string {
    const char *text;
    size_t length;
} lap_gguf_string;

// A single value is held as an array of one.
typedef struct lap_gguf_value {
    const char *key;
    lap_gguf_kind kind; // of the items
    bool is_array;
    size_t count;
    const uint8_t *numbers;         // unaligned
    const lap_gguf_string *strings; // if kind is LAP_GGUF_STRING
} lap_gguf_value;

typedef struct lap_gguf {
    const lap_gguf_value *values; // sorted by key
    size_t value_count;
    const lap_tensor *tensors;
    size_t tensor_count;
    bool truncated; // parsing failed because the data ended, and `values` has those that came before
} lap_gguf;

bool lap_is_gguf(const uint8_t *data, size_t size);

// The tables live in `arena` and point into `data`. Reading only the metadata lets a tokenizer be taken from
// a file whose tensors we cannot run.
lap_status lap_gguf_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_gguf *gguf,
                          lap_error *error);
lap_status lap_gguf_parse_metadata(lap_arena *arena, const uint8_t *data, size_t size, lap_gguf *gguf,
                                   lap_error *error);

// NULL if the key is absent. The accessors are false for NULL, an index past the end, or the wrong kind.
const lap_gguf_value *lap_gguf_get(const lap_gguf *gguf, const char *key);
bool lap_gguf_integer(const lap_gguf_value *value, size_t index, int64_t *result); // booleans too
bool lap_gguf_number(const lap_gguf_value *value, size_t index, double *result);   // integers too
bool lap_gguf_text(const lap_gguf_value *value, size_t index, lap_gguf_string *result);

// The format's number for a type.
uint32_t lap_gguf_type_id(lap_type type);

#endif
