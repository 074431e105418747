// What the parts of the ONNX reader share. The first failure stays in the reader, and ends every later walk
// over a message.
#ifndef LAP_FORMAT_ONNX_READER_H
#define LAP_FORMAT_ONNX_READER_H

#include "format/onnx/model.h"
#include "format/protobuf.h"

// A place that wants the id of a name.
typedef struct lap_onnx_mention {
    lap_region name;
    lap_onnx_id *id;
} lap_onnx_mention;

typedef struct lap_onnx_reader {
    lap_arena *arena;
    lap_onnx_model *model;
    LAP_LIST(lap_onnx_mention) mentions;
    size_t parts;
    int depth;
    lap_error error;
} lap_onnx_reader;

#define LAP_ONNX_FAIL(reader, code, ...) \
    ((reader)->error.status == LAP_OK ? lap_error_set(&(reader)->error, code, __VA_ARGS__) : (void)0)
#define LAP_ONNX_DAMAGED(reader, ...) \
    LAP_ONNX_FAIL(reader, LAP_ERROR_FORMAT, "the file is damaged: " __VA_ARGS__)

// As lap_protobuf_next and lap_protobuf_next_number, but damage fails the reader.
bool lap_onnx_next(lap_onnx_reader *reader, lap_cursor *message, lap_protobuf_field *field);
bool lap_onnx_next_number(lap_onnx_reader *reader, lap_protobuf_numbers *numbers, uint64_t *value);

// Zeroed memory for parts of the model, which count against its limit. NULL after a failure.
void *lap_onnx_new_parts(lap_onnx_reader *reader, size_t count, size_t size);
#define LAP_ONNX_NEW(reader, type, count) ((type *)lap_onnx_new_parts(reader, count, sizeof(type)))

// A copy, or "" after a failure.
const char *lap_onnx_read_text(lap_onnx_reader *reader, lap_region bytes);
lap_onnx_property lap_onnx_read_property(lap_onnx_reader *reader, lap_region bytes);
// The low `width` bytes of each number of a repeated field, one after another.
lap_region lap_onnx_read_numbers(lap_onnx_reader *reader, lap_protobuf_numbers numbers, size_t width);
void lap_onnx_add_axis(lap_onnx_reader *reader, lap_shape *shape, int64_t size);

// `id` gets its value in lap_onnx_number_names, once the whole model has been read.
void lap_onnx_mention_name(lap_onnx_reader *reader, lap_region name, lap_onnx_id *id);
void lap_onnx_number_names(lap_onnx_reader *reader);

// tensor.c
void lap_onnx_read_tensor(lap_onnx_reader *reader, lap_region bytes, lap_onnx_tensor *tensor);

#endif
