#include "import/executorch/xnnpack/values.h"

#include <math.h>

#include "base/arith.h"
#include "import/executorch/misexports.h"
#include "import/ops/quantized/affine.h"
#include "import/ops/quantized/matrix.h"

// The fields, unions and enumerations of the schema.
enum { GRAPH_VALUES = 2, GRAPH_CONSTANTS = 8 };
enum { VALUE_KIND, VALUE_BODY };
enum { PLAIN = 1, QUANTIZED };
enum { QUANTIZED_TENSOR, QUANTIZED_SCHEME, QUANTIZED_PARAMETERS };
enum { TENSOR_TYPE, TENSOR_SHAPE = 2, TENSOR_CONSTANT, TENSOR_EXTERNAL, TENSOR_FLAGS, TENSOR_ID };
enum { IS_INPUT = 1, IS_OUTPUT = 2 };
enum { PER_CHANNEL = 1, PER_TENSOR, PER_TOKEN, PER_GROUP };
enum { SCALE, ZERO_POINT };
enum { CHANNEL_AXIS = 1, CHANNEL_SCALES, GROUP_SIZE = 2, GROUP_OLD_SCALES, GROUP_SCALES };
enum { FP32 = 1, FP16, QINT8, QUINT8, QINT32, QCINT8, QCINT32, QCINT4, QBINT4 = 10, INT32 = 12, BF16 = 14 };

enum { WORD = 4, NIBBLE_ZERO = 8 };

static const lap_arg none;

typedef struct tensor {
    lap_flat_table fields, parameters;
    int type, scheme; // the scheme is 0 unless it is quantized
    // For PER_TENSOR; otherwise 0.
    float scale, zero;
} tensor;

static size_t word(lap_flat_table table, int field) {
    return (size_t)lap_flat_unsigned(table, field, WORD);
}

static tensor tensor_at(lap_xnn_values *values, size_t id) {
    lap_flat_table value = lap_flat_table_at(values->declared, id), body = lap_flat_child(value, VALUE_BODY);
    uint64_t kind = lap_flat_unsigned(value, VALUE_KIND, 1);
    tensor t = {body, body, 0, 0, 0, 0};
    if (kind == QUANTIZED) {
        t.fields = lap_flat_child(body, QUANTIZED_TENSOR);
        t.scheme = (int)lap_flat_unsigned(body, QUANTIZED_SCHEME, 1);
        t.parameters = lap_flat_child(body, QUANTIZED_PARAMETERS);
    }
    if (t.scheme == PER_TENSOR) {
        t.scale = (float)lap_flat_real(t.parameters, SCALE, sizeof(float));
        t.zero = (float)lap_flat_signed(t.parameters, ZERO_POINT, WORD);
        lap_blob_require(values->blob, t.scale > 0 && isfinite(t.scale));
    }
    t.type = (int)lap_flat_unsigned(t.fields, TENSOR_TYPE, sizeof(int16_t));
    lap_blob_require(values->blob, (kind == PLAIN || kind == QUANTIZED) && t.scheme <= PER_GROUP &&
                                       word(t.fields, TENSOR_ID) == id);
    return t;
}

bool lap_xnn_values_open(lap_delegate_call *outer, lap_blob *blob, lap_xnn_values *values) {
    *values = (lap_xnn_values){outer, blob, lap_flat_tables(blob->root, GRAPH_VALUES),
                               lap_flat_tables(blob->root, GRAPH_CONSTANTS), NULL};
    if (lap_spend(outer->call.importer, values->declared.count))
        values->contents = LAP_SCRATCH(outer->call.importer, lap_arg, values->declared.count + 1);
    return values->contents != NULL;
}

static lap_quant_values quant_values_of(lap_call *call, const tensor *t) {
    return (lap_quant_values){lap_number(call, LAP_F32, t->scale), lap_number(call, LAP_F32, t->zero)};
}

static lap_code_range range_of(const tensor *t) {
    return t->type == QUINT8 ? (lap_code_range){0, UINT8_MAX} : (lap_code_range){INT8_MIN, INT8_MAX};
}

static float code_of(const tensor *t, float number) {
    return fminf(fmaxf(rintf(number / t->scale) + t->zero, range_of(t).low), range_of(t).high);
}

static lap_arg floats(lap_value value) {
    return lap_arg_of((lap_typed_value){LAP_DTYPE_F32, value});
}

static lap_dtype stored_dtype(lap_xnn_values *values, int type) {
    switch (type) {
    case FP16: return LAP_DTYPE_F16;
    case BF16: return LAP_DTYPE_BF16;
    case QINT8:
    case QCINT8: return LAP_DTYPE_I8;
    case QUINT8: return LAP_DTYPE_U8;
    case QINT32:
    case QCINT32:
    case INT32: return LAP_DTYPE_I32;
    default: lap_blob_require(values->blob, type == FP32); return LAP_DTYPE_F32;
    }
}

// Older exporters keep the scales in the table itself.
static lap_arg read_scales(lap_xnn_values *values, const tensor *t, lap_shape shape) {
    lap_importer *importer = values->outer->call.importer;
    bool grouped = t->scheme == PER_GROUP;
    size_t index = word(t->parameters, grouped ? GROUP_SCALES : CHANNEL_SCALES);
    lap_dtype dtype = grouped ? LAP_DTYPE_BF16 : LAP_DTYPE_F32;
    if (index)
        return lap_arg_stored(importer, lap_blob_constant(importer, values->blob, values->constants, index),
                              dtype, shape);
    int field = grouped && lap_flat_bytes(t->parameters, GROUP_OLD_SCALES).size ? GROUP_OLD_SCALES : SCALE;
    if (field == SCALE) dtype = LAP_DTYPE_F32;
    lap_flat_vector scales = lap_flat_numbers(t->parameters, field, lap_dtype_bytes(dtype));
    return lap_arg_stored(importer, (lap_region){scales.flat->data + scales.at, scales.count * scales.width},
                          dtype, shape);
}

static lap_arg read_nibbles(lap_xnn_values *values, const tensor *t, lap_region bytes, lap_shape shape) {
    lap_call *call = &values->outer->call;
    int64_t rows = shape.size[0], columns = shape.size[1];
    int64_t group = t->scheme == PER_GROUP ? lap_flat_signed(t->parameters, GROUP_SIZE, WORD) : columns;
    bool valid = (t->scheme == PER_CHANNEL || t->scheme == PER_GROUP) && shape.rank == 2 && group > 0 &&
                 columns % group == 0 && word(t->parameters, CHANNEL_AXIS) == 0;
    if (!lap_blob_require(values->blob, valid) || !valid) return none;
    lap_arg codes = lap_arg_stored(call->importer, bytes, LAP_DTYPE_U8, LAP_SHAPE(rows, (columns + 1) / 2));
    lap_arg scales = read_scales(values, t, LAP_SHAPE(rows, columns / group));
    if (!lap_blob_is_sound(values->blob, call->graph)) return none;
    lap_quantized weight = {.codes = codes.stored,
                            .bits = 4,
                            .zero = NIBBLE_ZERO,
                            .columns = columns,
                            .group = group,
                            .scales = scales.stored};
    return floats(lap_dequantized(call, &weight));
}

static lap_arg read_constant(lap_xnn_values *values, const tensor *t) {
    lap_call *call = &values->outer->call;
    lap_region bytes =
        lap_blob_constant(call->importer, values->blob, values->constants, word(t->fields, TENSOR_CONSTANT));
    lap_shape shape = lap_blob_shape(call, t->fields, TENSOR_SHAPE);
    if (t->type == QCINT4 || t->type == QBINT4) return read_nibbles(values, t, bytes, shape);
    lap_arg stored = lap_arg_stored(call->importer, bytes, stored_dtype(values, t->type), shape);
    lap_check_view(call->importer, "XNNPACK", bytes, &stored);
    if (!t->scheme) return stored;
    if (t->scheme == PER_TENSOR)
        return lap_arg_of(LAP_LOWER(call, "quantized_decomposed::dequantize_per_tensor", LAP_DTYPE_F32,
                                    stored, lap_arg_real(t->scale), lap_arg_integer((int64_t)t->zero)));
    size_t axis = word(t->parameters, CHANNEL_AXIS);
    if (!lap_blob_require(values->blob, t->scheme == PER_CHANNEL && axis < (size_t)shape.rank)) return none;
    return lap_arg_of(LAP_LOWER(call, "quantized_decomposed::dequantize_per_channel", LAP_DTYPE_F32, stored,
                                read_scales(values, t, LAP_SHAPE(shape.size[axis])), none,
                                lap_arg_integer((int64_t)axis)));
}

// A blob's axes are in the order of memory, and it has no tensors of rank 0.
static lap_arg read_input(lap_xnn_values *values, const tensor *t) {
    lap_call *call = &values->outer->call;
    size_t index = word(t->fields, TENSOR_EXTERNAL);
    lap_arg input = lap_delegate_input(values->outer, index);
    const lap_pte_tensor *declared = lap_delegate_tensor(values->outer, index);
    bool permuted = false;
    for (int axis = 0; declared && axis < declared->shape.rank; axis++)
        permuted |= declared->order[axis] != axis;
    if (!permuted && t->scheme != PER_TENSOR && lap_shape_of(call, &input).rank) return input;
    lap_typed_value x = lap_as_typed(call, &input);
    if (x.value.shape.rank == 0) x.value = lap_reshape(call->graph, x.value, LAP_SHAPE(1));
    if (permuted) x.value = lap_permute(call->graph, x.value, declared->order);
    return t->scheme == PER_TENSOR ? floats(lap_from_codes(call, x.value, quant_values_of(call, t)))
                                   : lap_arg_of(x);
}

lap_arg lap_xnn_load(lap_xnn_values *values, size_t id) {
    tensor t = tensor_at(values, id);
    if (!lap_blob_is_sound(values->blob, values->outer->call.graph)) return none;
    lap_arg *content = &values->contents[id];
    if (content->kind != LAP_ARG_NONE) return *content;
    if (word(t.fields, TENSOR_CONSTANT))
        *content = read_constant(values, &t);
    else if (lap_blob_require(values->blob, word(t.fields, TENSOR_FLAGS) & IS_INPUT))
        *content = read_input(values, &t);
    return *content;
}

// Tensors that are quantized on the fly stay f32, which is as fast here and more exact. So do halves.
void lap_xnn_store(lap_xnn_values *values, size_t id, lap_typed_value result, float low, float high,
                   bool quantized) {
    lap_call *call = &values->outer->call;
    tensor t = tensor_at(values, id);
    if (!lap_blob_is_sound(values->blob, call->graph)) return;
    bool clamps = low != -INFINITY || high != INFINITY;
    if (t.scheme == PER_TENSOR && (clamps || !quantized)) {
        lap_code_range range = {code_of(&t, low), code_of(&t, high)};
        result.value = lap_quantize_dequantize(call, result.value, t.scale, t.zero, range);
    } else if (clamps) {
        result.value = lap_clamp(call->graph, result.value, low, high);
    }
    values->contents[id] = lap_arg_of(result);
}

bool lap_xnn_share_quant_params(lap_xnn_values *values, size_t a, size_t b) {
    tensor first = tensor_at(values, a), second = tensor_at(values, b);
    return first.type == second.type && first.scale == second.scale && first.zero == second.zero;
}

static void give_output(lap_xnn_values *values, const tensor *t, lap_arg result) {
    lap_call *call = &values->outer->call;
    size_t index = word(t->fields, TENSOR_EXTERNAL);
    const lap_pte_tensor *declared = lap_delegate_tensor(values->outer, index);
    lap_typed_value y = lap_as_typed(call, &result);
    if (!lap_blob_require(values->blob, declared != NULL) || !declared) return;
    if (t->scheme == PER_TENSOR)
        y = (lap_typed_value){LAP_DTYPE_I32,
                              lap_to_codes(call, y.value, quant_values_of(call, t), range_of(t))};
    if (y.value.shape.rank != declared->shape.rank) {
        y.value = lap_reshape(call->graph, y.value, declared->shape);
    } else {
        int axes[LAP_MAX_RANK] = {0};
        for (int axis = 0; axis < declared->shape.rank; axis++) axes[declared->order[axis]] = axis;
        y.value = lap_permute(call->graph, y.value, axes);
    }
    lap_delegate_output(values->outer, index, lap_arg_of(y));
}

void lap_xnn_give_outputs(lap_xnn_values *values) {
    for (size_t id = 0;
         id < values->declared.count && lap_blob_is_sound(values->blob, values->outer->call.graph); id++) {
        tensor t = tensor_at(values, id);
        if (word(t.fields, TENSOR_FLAGS) & IS_OUTPUT) give_output(values, &t, lap_xnn_load(values, id));
    }
}
