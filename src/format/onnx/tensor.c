// ONNX's element types, and its tensors, whose data is raw, in a field of their type, or in another file.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "format/onnx/reader.h"

// The fields of TensorProto.
enum { DIMS = 1, DATA_TYPE, SEGMENT, FLOAT_DATA, INT32_DATA, INT64_DATA = 7, NAME, RAW_DATA, DOUBLE_DATA };
enum { UINT64_DATA = 11, EXTERNAL_DATA = 13, DATA_LOCATION };

static const struct {
    const char *name;
    int bits, field;
} types[] = {
    [LAP_ONNX_UNDEFINED] = {"undefined", 0, 0},
    [LAP_ONNX_FLOAT] = {"float", 32, FLOAT_DATA},
    [LAP_ONNX_UINT8] = {"uint8", 8, INT32_DATA},
    [LAP_ONNX_INT8] = {"int8", 8, INT32_DATA},
    [LAP_ONNX_UINT16] = {"uint16", 16, INT32_DATA},
    [LAP_ONNX_INT16] = {"int16", 16, INT32_DATA},
    [LAP_ONNX_INT32] = {"int32", 32, INT32_DATA},
    [LAP_ONNX_INT64] = {"int64", 64, INT64_DATA},
    [LAP_ONNX_STRING] = {"string", 0, 0},
    [LAP_ONNX_BOOL] = {"bool", 8, INT32_DATA},
    [LAP_ONNX_FLOAT16] = {"float16", 16, INT32_DATA},
    [LAP_ONNX_DOUBLE] = {"double", 64, DOUBLE_DATA},
    [LAP_ONNX_UINT32] = {"uint32", 32, UINT64_DATA},
    [LAP_ONNX_UINT64] = {"uint64", 64, UINT64_DATA},
    [LAP_ONNX_COMPLEX64] = {"complex64", 0, 0},
    [LAP_ONNX_COMPLEX128] = {"complex128", 0, 0},
    [LAP_ONNX_BFLOAT16] = {"bfloat16", 16, INT32_DATA},
    [LAP_ONNX_FLOAT8E4M3FN] = {"float8e4m3fn", 8, INT32_DATA},
    [LAP_ONNX_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 8, INT32_DATA},
    [LAP_ONNX_FLOAT8E5M2] = {"float8e5m2", 8, INT32_DATA},
    [LAP_ONNX_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 8, INT32_DATA},
    [LAP_ONNX_UINT4] = {"uint4", 4, INT32_DATA},
    [LAP_ONNX_INT4] = {"int4", 4, INT32_DATA},
    [LAP_ONNX_FLOAT4E2M1] = {"float4e2m1", 4, INT32_DATA},
    [LAP_ONNX_FLOAT8E8M0] = {"float8e8m0", 0, 0},
    [LAP_ONNX_UINT2] = {"uint2", 2, INT32_DATA},
    [LAP_ONNX_INT2] = {"int2", 2, INT32_DATA},
    [LAP_ONNX_UNKNOWN_TYPE] = {"an unknown type", 0, 0},
};

lap_onnx_type lap_onnx_type_of(int64_t number) {
    return number >= 0 && number < LAP_ONNX_UNKNOWN_TYPE ? (lap_onnx_type)number : LAP_ONNX_UNKNOWN_TYPE;
}

const char *lap_onnx_type_name(lap_onnx_type type) {
    return types[type].name;
}

int lap_onnx_type_bits(lap_onnx_type type) {
    return types[type].bits;
}

static uint64_t decimal(lap_onnx_reader *reader, const char *text) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno)
        LAP_ONNX_DAMAGED(reader, "external data has the offset or length '%.40s'", text);
    return number;
}

static void read_external(lap_onnx_reader *reader, lap_region bytes, size_t size, lap_onnx_tensor *tensor) {
    lap_cursor message = lap_protobuf_message(bytes);
    tensor->location = "";
    tensor->bytes = (lap_region){NULL, size};
    for (lap_protobuf_field f; lap_onnx_next(reader, &message, &f);) {
        if (f.number != EXTERNAL_DATA) continue;
        lap_onnx_property entry = lap_onnx_read_property(reader, f.bytes);
        if (strcmp(entry.key, "location") == 0) tensor->location = entry.value;
        if (strcmp(entry.key, "offset") == 0) tensor->offset = decimal(reader, entry.value);
        if (strcmp(entry.key, "length") == 0 && decimal(reader, entry.value) != size) tensor->bytes.size = 0;
    }
    if (!LAP_PUSH(&reader->model->external, tensor)) LAP_ONNX_FAIL(reader, LAP_ERROR_MEMORY, "out of memory");
}

// Floats that are packed in one run are as good as raw data.
static lap_region read_typed(lap_onnx_reader *reader, lap_region bytes, lap_onnx_type type) {
    int number = types[type].field;
    lap_wire_type wire = number == FLOAT_DATA    ? LAP_WIRE_32_BITS
                         : number == DOUBLE_DATA ? LAP_WIRE_64_BITS
                                                 : LAP_WIRE_VARINT;
    lap_cursor message = lap_protobuf_message(bytes);
    if (wire != LAP_WIRE_VARINT && lap_protobuf_count(bytes, number) == 1)
        for (lap_protobuf_field f; lap_protobuf_next(&message, &f);)
            if (f.number == (uint64_t)number && f.wire == LAP_WIRE_BYTES) return f.bytes;
    lap_protobuf_numbers numbers = {lap_protobuf_message(bytes), number, .wire = wire};
    return lap_onnx_read_numbers(reader, numbers, lap_div_up(types[type].bits, 8));
}

// False if a size is negative, or the elements could not be counted in bytes of the widest type.
static bool find_size(const lap_onnx_tensor *tensor, size_t *size) {
    ptrdiff_t extent = sizeof(int64_t);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (tensor->shape.size[axis] < 0 || !LAP_MUL(extent, LAP_MAX(tensor->shape.size[axis], 1), &extent))
            return false;
    size_t count = lap_shape_elements(&tensor->shape), bits = (size_t)types[tensor->type].bits;
    *size = bits < 8 ? lap_div_up(count * bits, 8) : count * (bits / 8);
    return true;
}

void lap_onnx_read_tensor(lap_onnx_reader *reader, lap_region bytes, lap_onnx_tensor *tensor) {
    lap_cursor message = lap_protobuf_message(bytes);
    lap_region name = {bytes.data, 0};
    bool is_external = false;
    for (lap_protobuf_field f; lap_onnx_next(reader, &message, &f);) {
        if (f.number == DATA_TYPE) tensor->type = lap_onnx_type_of((int64_t)f.value);
        if (f.number == NAME) name = f.bytes;
        if (f.number == RAW_DATA) tensor->bytes = f.bytes;
        if (f.number == DATA_LOCATION) is_external = f.value != 0;
        if (f.number == SEGMENT) LAP_ONNX_FAIL(reader, LAP_ERROR_UNSUPPORTED, "it has a tensor in segments");
    }
    lap_onnx_mention_name(reader, name, &tensor->id);
    lap_protobuf_numbers dims = {lap_protobuf_message(bytes), DIMS, .wire = LAP_WIRE_VARINT};
    for (uint64_t size; lap_onnx_next_number(reader, &dims, &size);)
        lap_onnx_add_axis(reader, &tensor->shape, (int64_t)size);
    if (!types[tensor->type].bits) return; // the importer names it among all that is missing

    size_t size = 0;
    bool is_possible = find_size(tensor, &size);
    if (is_external && size)
        read_external(reader, bytes, size, tensor);
    else if (!tensor->bytes.size)
        tensor->bytes = read_typed(reader, bytes, tensor->type);
    if (!is_possible || tensor->bytes.size != size)
        LAP_ONNX_DAMAGED(reader, "the data of the tensor '%.*s' does not fit its shape %s",
                         (int)LAP_MIN(name.size, 200), name.data, lap_shape_print(&tensor->shape).text);
}
