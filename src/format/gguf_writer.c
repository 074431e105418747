#include "format/gguf_writer.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

enum { VERSION = 3 };

static void put(lap_gguf_writer *writer, lap_bytes *bytes, const void *data, size_t length) {
    if (!writer->failed) writer->failed = !lap_bytes_append(bytes, data, length);
}

static void put_u32(lap_gguf_writer *writer, lap_bytes *bytes, uint32_t value) {
    put(writer, bytes, &value, sizeof value);
}

static void put_u64(lap_gguf_writer *writer, lap_bytes *bytes, uint64_t value) {
    put(writer, bytes, &value, sizeof value);
}

static void put_string(lap_gguf_writer *writer, lap_bytes *bytes, const char *text, size_t length) {
    put_u64(writer, bytes, length);
    put(writer, bytes, text, length);
}

static void begin_value(lap_gguf_writer *writer, const char *key, lap_gguf_kind kind) {
    writer->value_count++;
    put_string(writer, &writer->values, key, strlen(key));
    put_u32(writer, &writer->values, kind);
}

static void begin_array(lap_gguf_writer *writer, const char *key, lap_gguf_kind kind, size_t count) {
    begin_value(writer, key, LAP_GGUF_ARRAY);
    put_u32(writer, &writer->values, kind);
    put_u64(writer, &writer->values, count);
}

void lap_gguf_put_u32(lap_gguf_writer *writer, const char *key, uint32_t value) {
    begin_value(writer, key, LAP_GGUF_U32);
    put_u32(writer, &writer->values, value);
}

void lap_gguf_put_f32(lap_gguf_writer *writer, const char *key, float value) {
    begin_value(writer, key, LAP_GGUF_F32);
    put(writer, &writer->values, &value, sizeof value);
}

void lap_gguf_put_bool(lap_gguf_writer *writer, const char *key, bool value) {
    begin_value(writer, key, LAP_GGUF_BOOL);
    put(writer, &writer->values, &(uint8_t){value}, 1);
}

void lap_gguf_put_text(lap_gguf_writer *writer, const char *key, const char *text) {
    begin_value(writer, key, LAP_GGUF_STRING);
    put_string(writer, &writer->values, text, strlen(text));
}

void lap_gguf_put_bool_array(lap_gguf_writer *writer, const char *key, const bool *items, size_t count) {
    begin_array(writer, key, LAP_GGUF_BOOL, count);
    put(writer, &writer->values, items, count);
}

void lap_gguf_put_u8_array(lap_gguf_writer *writer, const char *key, const uint8_t *items, size_t count) {
    begin_array(writer, key, LAP_GGUF_U8, count);
    put(writer, &writer->values, items, count);
}

void lap_gguf_put_i32_array(lap_gguf_writer *writer, const char *key, const int32_t *items, size_t count) {
    begin_array(writer, key, LAP_GGUF_I32, count);
    put(writer, &writer->values, items, count * sizeof *items);
}

void lap_gguf_put_f32_array(lap_gguf_writer *writer, const char *key, const float *items, size_t count) {
    begin_array(writer, key, LAP_GGUF_F32, count);
    put(writer, &writer->values, items, count * sizeof *items);
}

void lap_gguf_put_text_array(lap_gguf_writer *writer, const char *key, const lap_gguf_string *items,
                             size_t count) {
    begin_array(writer, key, LAP_GGUF_STRING, count);
    for (size_t i = 0; i < count; i++) put_string(writer, &writer->values, items[i].text, items[i].length);
}

void lap_gguf_put_tensor(lap_gguf_writer *writer, const lap_tensor *tensor) {
    lap_bytes *table = &writer->tensors;
    put_string(writer, table, tensor->name, strlen(tensor->name));
    put_u32(writer, table, (uint32_t)tensor->shape.rank);
    // GGUF lists the innermost axis first.
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--)
        put_u64(writer, table, (uint64_t)tensor->shape.size[axis]);
    put_u32(writer, table, lap_gguf_type_id(tensor->type));
    put_u64(writer, table, writer->data_bytes);
    writer->tensor_count++;
    writer->data_bytes += lap_round_up(lap_tensor_bytes(tensor), LAP_GGUF_ALIGNMENT);
}

lap_status lap_gguf_writer_finish(const lap_gguf_writer *writer, lap_bytes *head, lap_error *error) {
    static const char zeros[LAP_GGUF_ALIGNMENT];
    const struct {
        char magic[4];
        uint32_t version;
        uint64_t tensor_count, value_count;
    } start = {{'G', 'G', 'U', 'F'}, VERSION, writer->tensor_count, writer->value_count};
    const size_t size = sizeof start + writer->values.count + writer->tensors.count;
    const bool complete = !writer->failed && lap_bytes_append(head, &start, sizeof start) &&
                          lap_bytes_append(head, writer->values.items, writer->values.count) &&
                          lap_bytes_append(head, writer->tensors.items, writer->tensors.count) &&
                          lap_bytes_append(head, zeros, lap_round_up(size, LAP_GGUF_ALIGNMENT) - size);
    return complete ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_gguf_writer_free(lap_gguf_writer *writer) {
    free(writer->values.items);
    free(writer->tensors.items);
    *writer = (lap_gguf_writer){0};
}
