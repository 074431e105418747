#include "format/onnx/reader.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

enum { PROPERTY_KEY = 1, PROPERTY_VALUE = 2 };

static bool is_sound(lap_onnx_reader *reader, const lap_cursor *message) {
    if (message->failed)
        LAP_ONNX_FAIL(reader, LAP_ERROR_FORMAT, "the ONNX model is cut short or damaged; download it again");
    return reader->error.status == LAP_OK;
}

static bool allocated(lap_onnx_reader *reader, bool has_memory) {
    if (!has_memory) LAP_ONNX_FAIL(reader, LAP_ERROR_MEMORY, "out of memory");
    return has_memory;
}

bool lap_onnx_next(lap_onnx_reader *reader, lap_cursor *message, lap_protobuf_field *field) {
    bool found = lap_protobuf_next(message, field);
    return is_sound(reader, message) && found;
}

bool lap_onnx_next_number(lap_onnx_reader *reader, lap_protobuf_numbers *numbers, uint64_t *value) {
    bool found = lap_protobuf_next_number(numbers, value);
    return is_sound(reader, &numbers->message) && found;
}

static bool admit(lap_onnx_reader *reader, size_t parts) {
    if (parts > LAP_ONNX_MAX_PARTS - reader->parts)
        LAP_ONNX_FAIL(reader, LAP_ERROR_UNSUPPORTED,
                      "it has more than %d nodes, operands, attributes and tensors", LAP_ONNX_MAX_PARTS);
    else
        reader->parts += parts;
    return reader->error.status == LAP_OK;
}

void *lap_onnx_new_parts(lap_onnx_reader *reader, size_t count, size_t size) {
    if (!admit(reader, count)) return NULL;
    void *parts = lap_arena_alloc(reader->arena, count, size);
    allocated(reader, parts != NULL);
    return parts;
}

const char *lap_onnx_read_text(lap_onnx_reader *reader, lap_region bytes) {
    if (!bytes.size || !admit(reader, 1)) return "";
    const char *text = lap_arena_text(reader->arena, (const char *)bytes.data, bytes.size);
    return allocated(reader, text != NULL) ? text : "";
}

lap_onnx_property lap_onnx_read_property(lap_onnx_reader *reader, lap_region bytes) {
    lap_onnx_property property = {"", ""};
    lap_cursor message = lap_protobuf_message(bytes);
    for (lap_protobuf_field f; lap_onnx_next(reader, &message, &f);) {
        if (f.number == PROPERTY_KEY) property.key = lap_onnx_read_text(reader, f.bytes);
        if (f.number == PROPERTY_VALUE) property.value = lap_onnx_read_text(reader, f.bytes);
    }
    return property;
}

lap_region lap_onnx_read_numbers(lap_onnx_reader *reader, lap_protobuf_numbers numbers, size_t width) {
    size_t count = 0;
    uint64_t value;
    for (lap_protobuf_numbers all = numbers; lap_onnx_next_number(reader, &all, &value);) count++;
    uint8_t *bytes = lap_arena_alloc(reader->arena, count, width);
    if (!allocated(reader, bytes != NULL) || !bytes) return (lap_region){0};
    for (size_t i = 0; i < count && lap_protobuf_next_number(&numbers, &value); i++)
        memcpy(bytes + i * width, &value, width);
    return (lap_region){bytes, count * width};
}

void lap_onnx_add_axis(lap_onnx_reader *reader, lap_shape *shape, int64_t size) {
    if (shape->rank < LAP_MAX_RANK)
        shape->size[shape->rank++] = size;
    else
        LAP_ONNX_FAIL(reader, LAP_ERROR_UNSUPPORTED, "it has a tensor of more than %d axes", LAP_MAX_RANK);
}

void lap_onnx_mention_name(lap_onnx_reader *reader, lap_region name, lap_onnx_id *id) {
    if (name.size > LAP_MAX_NAME * 16)
        LAP_ONNX_FAIL(reader, LAP_ERROR_UNSUPPORTED, "it has a name of over %d bytes", LAP_MAX_NAME * 16);
    if (name.size && reader->error.status == LAP_OK)
        allocated(reader, LAP_PUSH(&reader->mentions, (lap_onnx_mention){name, id}));
}

static int compare_mentions(const void *one, const void *other) {
    const lap_region *a = &((const lap_onnx_mention *)one)->name,
                     *b = &((const lap_onnx_mention *)other)->name;
    if (a->size != b->size) return a->size < b->size ? -1 : 1;
    return memcmp(a->data, b->data, a->size);
}

// Sorts them, since a file could make the names of a hash table collide.
void lap_onnx_number_names(lap_onnx_reader *reader) {
    lap_onnx_model *model = reader->model;
    lap_onnx_mention *mentions = reader->mentions.items;
    size_t count = reader->mentions.count;
    model->names = LAP_NEW(reader->arena, const char *, LAP_MIN(count, (size_t)LAP_ONNX_MAX_VALUES) + 1);
    if (!allocated(reader, model->names != NULL) || reader->error.status != LAP_OK) return;
    model->names[model->name_count++] = "";
    if (count) qsort(mentions, count, sizeof *mentions, compare_mentions);
    for (size_t i = 0; i < count; i++) {
        bool is_new = i == 0 || compare_mentions(&mentions[i - 1], &mentions[i]) != 0;
        if (is_new && model->name_count > LAP_ONNX_MAX_VALUES) {
            LAP_ONNX_FAIL(reader, LAP_ERROR_UNSUPPORTED, "it has more than %d values", LAP_ONNX_MAX_VALUES);
            return;
        }
        if (is_new) model->names[model->name_count++] = lap_onnx_read_text(reader, mentions[i].name);
        *mentions[i].id = (lap_onnx_id)(model->name_count - 1);
    }
}
