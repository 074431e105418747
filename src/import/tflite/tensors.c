#include "import/tflite/tensors.h"

#include <math.h>

#include "base/arith.h"
#include "format/tflite/sparse.h"
#include "import/ops/aten/common.h"
#include "import/ops/quantized/qdq.h"

// Of the import's work budget. A sparse tensor may be far larger than its file, so the first limits those to
// 1 GiB of floats.
enum { SPARSE_ELEMENTS_A_UNIT = 4, PACKED_ELEMENTS_A_UNIT = 256 };

static const lap_arg none;

static const struct {
    lap_dtype dtype;
    int bits;
} types[] = {
    [LAP_TFLITE_F32] = {LAP_DTYPE_F32, 32},     [LAP_TFLITE_F16] = {LAP_DTYPE_F16, 16},
    [LAP_TFLITE_I32] = {LAP_DTYPE_I32, 32},     [LAP_TFLITE_U8] = {LAP_DTYPE_U8, 8},
    [LAP_TFLITE_I64] = {LAP_DTYPE_I64, 64},     [LAP_TFLITE_BOOL] = {LAP_DTYPE_BOOL, 8},
    [LAP_TFLITE_I16] = {LAP_DTYPE_I16, 16},     [LAP_TFLITE_I8] = {LAP_DTYPE_I8, 8},
    [LAP_TFLITE_F64] = {LAP_DTYPE_F64, 64},     [LAP_TFLITE_BF16] = {LAP_DTYPE_BF16, 16},
    [LAP_TFLITE_I4] = {LAP_DTYPE_I8, 4},        [LAP_TFLITE_I2] = {LAP_DTYPE_I8, 2},
    [LAP_TFLITE_COMPLEX] = {LAP_DTYPE_F32, 64},
};

static int bits_of(const lap_tflite_tensor *tensor) {
    return tensor->type < LAP_COUNT(types) ? types[tensor->type].bits : 0;
}

bool lap_tfl_has_dtype(const lap_tflite_tensor *tensor) {
    return bits_of(tensor) != 0;
}

lap_dtype lap_tfl_dtype(const lap_tflite_tensor *tensor) {
    return lap_tfl_has_dtype(tensor) ? types[tensor->type].dtype : LAP_DTYPE_F32;
}

bool lap_tfl_is_quantized(const lap_tflite_tensor *tensor) {
    lap_dtype dtype = lap_tfl_dtype(tensor);
    return (tensor->quant.count || tensor->quant.block) &&
           (dtype == LAP_DTYPE_I8 || dtype == LAP_DTYPE_U8 || dtype == LAP_DTYPE_I16);
}

lap_dtype lap_tfl_number_dtype(const lap_tflite_tensor *tensor) {
    lap_dtype dtype = lap_tfl_dtype(tensor);
    bool widens = lap_tfl_is_quantized(tensor) || dtype == LAP_DTYPE_F16 || dtype == LAP_DTYPE_BF16;
    return widens ? LAP_DTYPE_F32 : dtype;
}

static bool damaged(lap_call *call, const lap_tflite_tensor *tensor, const char *fault) {
    return lap_import_fail(call->importer, LAP_ERROR_FORMAT, "the file is damaged: tensor '%.200s' %s",
                           tensor->name, fault);
}

static bool densify(lap_call *call, const void *subject, void *memory) {
    const lap_tflite_tensor *tensor = subject;
    const lap_tflite *model = call->importer->source->file->contents;
    return (bits_of(tensor) >= 8 && lap_tflite_densify(model, tensor, (size_t)bits_of(tensor) / 8, memory)) ||
           damaged(call, tensor, "has invalid sparse indices");
}

// The first element of a byte is in its lowest bits.
static bool unpack(lap_call *call, const void *subject, void *memory) {
    (void)call;
    const lap_tflite_tensor *tensor = subject;
    size_t bits = (size_t)bits_of(tensor), count = lap_shape_elements(&tensor->shape);
    int sign = 1 << bits >> 1;
    for (size_t i = 0; i < count; i++) {
        int code = tensor->data.data[i * bits / 8] >> i * bits % 8 & (2 * sign - 1);
        ((int8_t *)memory)[i] = (int8_t)((code ^ sign) - sign);
    }
    return true;
}

static lap_arg read_constant(lap_call *call, const lap_tflite_tensor *tensor) {
    lap_dtype dtype = lap_tfl_dtype(tensor);
    lap_region bytes = tensor->data;
    if (tensor->sparsity || bits_of(tensor) < 8) {
        size_t count = lap_shape_elements(&tensor->shape);
        if (!tensor->sparsity && lap_div_up(count * (size_t)bits_of(tensor), 8) > bytes.size)
            damaged(call, tensor, "has too little data");
        if (!lap_spend(call->importer,
                       count / (tensor->sparsity ? SPARSE_ELEMENTS_A_UNIT : PACKED_ELEMENTS_A_UNIT)))
            return none;
        bytes.size = count * lap_dtype_bytes(dtype);
        bytes.data = lap_shared_memo(call, tensor, bytes.size, tensor->sparsity ? densify : unpack);
        if (!bytes.data) return none;
    }
    return lap_arg_stored(call->importer, bytes, dtype, tensor->shape);
}

// It holds numbers, so that it starts as zeros whatever its zero point.
static lap_arg read_variable(lap_call *call, const lap_tflite_tensor *tensor) {
    lap_stored_tensor zeros = {lap_tfl_number_dtype(tensor), .shape = tensor->shape};
    return lap_arg_of(lap_state_value(call, (lap_state_key){.owner = tensor}, &zeros, false));
}

static bool has_one_scale(lap_call *call, const lap_tflite_tensor *tensor) {
    return lap_expect(call, tensor->quant.count == 1 && bits_of(tensor) >= 8,
                      "activations of 8 or 16 bits, with one scale each") &&
           lap_expect(call, isnormal(tensor->quant.scale) && tensor->quant.scale > 0, "a positive scale");
}

lap_value lap_tfl_requantize(lap_call *call, const lap_tflite_tensor *tensor, lap_value x, float low,
                             float high) {
    if (!has_one_scale(call, tensor)) return x;
    float scale = tensor->quant.scale, zero = (float)tensor->quant.zero_point;
    float count = ldexpf(1, bits_of(tensor)), least = tensor->type == LAP_TFLITE_U8 ? 0 : -count / 2;
    lap_code_range range = {fmaxf(zero + roundf(low / scale), least),
                            fminf(zero + roundf(high / scale), least + count - 1)};
    return lap_quantize_dequantize(call, x, scale, zero, range);
}

// The numbers have been rounded to the tensor's, so they need no clamp.
static lap_arg encode(lap_call *call, const lap_tflite_tensor *tensor, const lap_arg *numbers) {
    lap_dtype dtype = lap_tfl_dtype(tensor);
    if (!lap_tfl_is_quantized(tensor))
        return lap_arg_of((lap_typed_value){dtype, lap_cast(call, lap_as_typed(call, numbers), dtype)});
    if (!has_one_scale(call, tensor)) return none;
    lap_value x = lap_affine(call->graph, lap_as_typed(call, numbers).value, 1 / tensor->quant.scale,
                             (float)tensor->quant.zero_point);
    x = lap_convert(call->graph, lap_unary(call->graph, LAP_FN_ROUND, x), LAP_I32);
    return lap_arg_of((lap_typed_value){dtype, x});
}

// The fake quantize makes these the result of a quantized layer like any other.
static lap_arg decode(lap_call *call, const lap_tflite_tensor *tensor, const lap_arg *codes) {
    lap_value x = lap_convert(call->graph, lap_as_typed(call, codes).value, LAP_F32);
    x = lap_affine(call->graph, x, tensor->quant.scale,
                   -tensor->quant.scale * (float)tensor->quant.zero_point);
    return lap_arg_computed(lap_tfl_requantize(call, tensor, x, -INFINITY, INFINITY));
}

lap_arg lap_tfl_dequantize(lap_call *call, lap_tfl_tensors *tensors, lap_tflite_quant quant, lap_arg codes) {
    if (quant.block) {
        lap_arg scales = read_constant(call, &tensors->subgraph->tensors[quant.block_scales]);
        return lap_arg_of(LAP_LOWER(call, "quantized_decomposed::dequantize_per_channel_group", LAP_DTYPE_F32,
                                    codes, scales, none, none, none, none, lap_arg_integer(quant.block)));
    }
    if (quant.count == 1)
        return lap_arg_of(LAP_LOWER(call, "quantized_decomposed::dequantize_per_tensor", LAP_DTYPE_F32, codes,
                                    lap_arg_real(quant.scale), lap_arg_integer(quant.zero_point)));
    lap_shape channels = LAP_SHAPE((int64_t)quant.count);
    lap_arg scales = lap_arg_stored(call->importer, quant.scales, LAP_DTYPE_F32, channels);
    lap_arg zeros = quant.zero_points.size
                        ? lap_arg_stored(call->importer, quant.zero_points, LAP_DTYPE_I64, channels)
                        : none;
    return lap_arg_of(LAP_LOWER(call, "quantized_decomposed::dequantize_per_channel", LAP_DTYPE_F32, codes,
                                scales, zeros, lap_arg_integer(quant.axis)));
}

lap_arg lap_tfl_elements(lap_call *call, lap_tfl_tensors *tensors, size_t index) {
    const lap_tflite_tensor *tensor = &tensors->subgraph->tensors[index];
    lap_tfl_slot *slot = &tensors->slots[index];
    if (slot->elements.kind != LAP_ARG_NONE || !lap_import_is_sound(call->importer)) return slot->elements;
    if (slot->numbers.kind == LAP_ARG_NONE && tensor->is_variable)
        slot->numbers = read_variable(call, tensor);
    if (slot->numbers.kind != LAP_ARG_NONE)
        slot->elements = encode(call, tensor, &slot->numbers);
    else if (lap_tflite_is_constant(tensor) || lap_shape_elements(&tensor->shape) == 0)
        slot->elements = read_constant(call, tensor);
    else
        damaged(call, tensor, "is read before it is written");
    return slot->elements;
}

lap_arg lap_tfl_numbers(lap_call *call, lap_tfl_tensors *tensors, size_t index) {
    const lap_tflite_tensor *tensor = &tensors->subgraph->tensors[index];
    lap_tfl_slot *slot = &tensors->slots[index];
    if (slot->numbers.kind != LAP_ARG_NONE) return slot->numbers;
    if (tensor->is_variable && slot->elements.kind == LAP_ARG_NONE)
        return slot->numbers = read_variable(call, tensor);
    lap_arg elements = lap_tfl_elements(call, tensors, index);
    if (!lap_tfl_is_quantized(tensor) || !lap_import_is_sound(call->importer)) return elements;
    slot->numbers = elements.kind == LAP_ARG_STORED
                        ? lap_tfl_dequantize(call, tensors, tensor->quant, elements)
                        : decode(call, tensor, &elements);
    return slot->numbers;
}
