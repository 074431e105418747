// Builds the head of a GGUF version 3 file: its metadata and its table of tensors. The caller writes that,
// then each tensor's data in order, padded with zeros to LAP_GGUF_ALIGNMENT.
#ifndef LAP_FORMAT_GGUF_WRITER_H
#define LAP_FORMAT_GGUF_WRITER_H

#include "base/list.h"
#include "format/gguf.h"

enum { LAP_GGUF_ALIGNMENT = 32 };

// Start from a zeroed one. If memory runs out, lap_gguf_writer_finish says so.
typedef struct lap_gguf_writer {
    lap_bytes values, tensors;
    uint64_t value_count, tensor_count, data_bytes;
    bool failed;
} lap_gguf_writer;

void lap_gguf_put_u32(lap_gguf_writer *writer, const char *key, uint32_t value);
void lap_gguf_put_f32(lap_gguf_writer *writer, const char *key, float value);
void lap_gguf_put_bool(lap_gguf_writer *writer, const char *key, bool value);
void lap_gguf_put_text(lap_gguf_writer *writer, const char *key, const char *text);
void lap_gguf_put_bool_array(lap_gguf_writer *writer, const char *key, const bool *items, size_t count);
void lap_gguf_put_u8_array(lap_gguf_writer *writer, const char *key, const uint8_t *items, size_t count);
void lap_gguf_put_i32_array(lap_gguf_writer *writer, const char *key, const int32_t *items, size_t count);
void lap_gguf_put_f32_array(lap_gguf_writer *writer, const char *key, const float *items, size_t count);
void lap_gguf_put_text_array(lap_gguf_writer *writer, const char *key, const lap_gguf_string *items,
                             size_t count);

// Uses the tensor's name, type and shape.
void lap_gguf_put_tensor(lap_gguf_writer *writer, const lap_tensor *tensor);

// Appends the head, padded, to `head`.
lap_status lap_gguf_writer_finish(const lap_gguf_writer *writer, lap_bytes *head, lap_error *error);
void lap_gguf_writer_free(lap_gguf_writer *writer);

#endif
