#include "import/tflite/node.h"

#include <math.h>

#include "base/arith.h"
#include "import/core/dtype.h"

enum { WORD = 4, WORK_PER_INTEGER = 4 };

static const lap_tflite_tensor absent;

lap_arg lap_tfl_input(lap_tfl_node *node, size_t index) {
    const lap_arg *arg = lap_arg_at(&node->call, index);
    lap_dtype dtype = lap_promote(&node->call, arg, 1);
    bool is_half = dtype == LAP_DTYPE_F16 || dtype == LAP_DTYPE_BF16;
    return is_half ? lap_arg_computed(lap_tfl_value(node, index)) : *arg;
}

lap_value lap_tfl_value(lap_tfl_node *node, size_t index) {
    return lap_typed_arg(&node->call, index).value;
}

static const lap_tflite_tensor *declared(const lap_tfl_node *node, lap_tflite_indices list, size_t index) {
    bool exists = index < list.count && list.items[index] != LAP_TFLITE_ABSENT;
    return exists ? &node->tensors->subgraph->tensors[list.items[index]] : &absent;
}

const lap_tflite_tensor *lap_tfl_declared_input(const lap_tfl_node *node, size_t index) {
    return declared(node, node->op->inputs, index);
}

const lap_tflite_tensor *lap_tfl_declared_output(const lap_tfl_node *node, size_t index) {
    return declared(node, node->op->outputs, index);
}

lap_tfl_list lap_tfl_integers(lap_tfl_node *node, size_t index) {
    lap_call *call = &node->call;
    lap_value x = lap_tfl_value(node, index);
    size_t count = lap_shape_elements(&x.shape);
    if (!lap_expect(call, lap_type_is_integer(x.type), "sizes, axes and indices that are integers") ||
        !lap_spend(call->importer, (uint64_t)count * WORK_PER_INTEGER))
        return (lap_tfl_list){0};
    const void *elements = lap_evaluate(call, x);
    int64_t *items = elements ? LAP_SCRATCH(call->importer, int64_t, count) : NULL;
    for (size_t i = 0; items && i < count; i++) items[i] = lap_element_load(x.type, elements, (int64_t)i).i;
    return (lap_tfl_list){items, items ? count : 0};
}

// Sizes, axes and steps are cut to this, so that sums of them cannot overflow.
#define MOST ((int64_t)1 << 60)

lap_shape lap_tfl_sizes(lap_tfl_node *node, size_t index) {
    lap_tfl_list list = lap_tfl_integers(node, index);
    lap_shape sizes = {0};
    if (!lap_expect(&node->call, list.count <= LAP_MAX_RANK, "at most 6 axes")) return sizes;
    for (size_t i = 0; i < list.count; i++)
        sizes.size[sizes.rank++] = LAP_MAX(-MOST, LAP_MIN(list.items[i], MOST));
    return sizes;
}

lap_arg lap_tfl_weight(lap_tfl_node *node, size_t index, size_t input) {
    lap_call *call = &node->call;
    const lap_tflite_tensor *weight = lap_tfl_declared_input(node, index);
    const lap_tflite_tensor *x = lap_tfl_declared_input(node, input);
    lap_arg numbers = *lap_arg_at(call, index);
    if (!lap_tfl_is_quantized(weight) || !lap_tflite_is_constant(weight)) return numbers;
    // The compact forms of a matrix round its scales to f16, which 16-bit results would show.
    if (x->type == LAP_TFLITE_I16) return lap_arg_computed(lap_copy(call->graph, lap_tfl_value(node, index)));
    if (weight->type != LAP_TFLITE_U8 || lap_tfl_is_quantized(x) || weight->quant.count != 1) return numbers;
    // Dynamic-range models from before the schema had int8 declare their signed weights as uint8.
    lap_arg codes = lap_tfl_elements(call, node->tensors, (size_t)node->op->inputs.items[index]);
    if (codes.kind == LAP_ARG_STORED) codes.stored.dtype = LAP_DTYPE_I8;
    return lap_tfl_dequantize(call, node->tensors, (lap_tflite_quant){1, .scale = weight->quant.scale},
                              codes);
}

// LiteRT adds an integer bias to the sums of products of codes, whatever scales it declares itself.
lap_arg lap_tfl_bias(lap_tfl_node *node, size_t index, size_t input, size_t weight) {
    lap_call *call = &node->call;
    if (!lap_has_arg(call, index) || lap_dtype_is_float(lap_common_dtype(call, index, 1)))
        return lap_tfl_input(node, index);
    const lap_tflite_quant *x = &lap_tfl_declared_input(node, input)->quant;
    const lap_tflite_quant *w = &lap_tfl_declared_input(node, weight)->quant;
    lap_tfl_list codes = lap_tfl_integers(node, index);
    lap_expect(call, x->count == 1 && (w->count == 1 || w->count == codes.count),
               "a quantized input and weight beside a bias of integers");
    lap_shape shape = LAP_SHAPE((int64_t)codes.count);
    float *bias = lap_draft(call, LAP_F32, shape);
    for (size_t i = 0; bias && i < codes.count; i++) {
        double scale = lap_element_load(LAP_F32, w->scales.data, w->count == 1 ? 0 : (int64_t)i).f;
        bias[i] = (float)((double)codes.items[i] * scale * x->scale);
    }
    return lap_arg_computed(lap_keep(call, LAP_F32, shape, bias));
}

int64_t lap_tfl_int(lap_tfl_node *node, int option) {
    return lap_flat_signed(node->options, option, WORD);
}

int lap_tfl_byte(lap_tfl_node *node, int option) {
    return (int)lap_flat_unsigned(node->options, option, 1);
}

float lap_tfl_float(lap_tfl_node *node, int option) {
    return (float)lap_flat_real(node->options, option, sizeof(float));
}

lap_shape lap_tfl_ints(lap_tfl_node *node, int option) {
    lap_flat_vector list = lap_flat_numbers(node->options, option, WORD);
    lap_shape integers = {0};
    if (!lap_expect(&node->call, list.count <= LAP_MAX_RANK, "at most 6 axes")) return integers;
    for (size_t i = 0; i < list.count; i++) integers.size[integers.rank++] = lap_flat_signed_at(list, i);
    return integers;
}

void lap_tfl_fuse(lap_tfl_node *node, int activation) {
    static const float ranges[][2] = {[LAP_TFL_NO_ACTIVATION] = {-INFINITY, INFINITY},
                                      [LAP_TFL_RELU] = {0, INFINITY},
                                      [LAP_TFL_RELU_1] = {-1, 1},
                                      [LAP_TFL_RELU_6] = {0, 6}};
    if (!lap_expect(&node->call, (size_t)activation < LAP_COUNT(ranges), "a fused activation that is a ReLU"))
        return;
    node->low = ranges[activation][0];
    node->high = ranges[activation][1];
}

lap_arg lap_tfl_arg(const lap_tfl_node *node, lap_value value) {
    return lap_arg_of((lap_typed_value){node->dtype, value});
}

lap_value lap_tfl_constant(lap_tfl_node *node, lap_shape integers) {
    lap_shape shape = LAP_SHAPE(integers.rank);
    int32_t *draft = lap_draft(&node->call, LAP_I32, shape);
    for (int i = 0; draft && i < integers.rank; i++) {
        draft[i] = (int32_t)integers.size[i];
        lap_expect(&node->call, draft[i] == integers.size[i], "sizes that fit 32 bits");
    }
    return lap_keep(&node->call, LAP_I32, shape, draft);
}

lap_value lap_tfl_zeros(lap_call *call, lap_type type, lap_shape shape) {
    return lap_copy(call->graph, lap_expand(call->graph, lap_number(call, type, 0), shape));
}

void lap_tfl_pass(lap_tfl_node *node, lap_arg result) {
    if (!lap_expect(&node->call, node->given < node->op->outputs.count, "a tensor for each result")) return;
    lap_tfl_slot *slot = &node->tensors->slots[node->op->outputs.items[node->given++]];
    if (node->is_imaginary)
        slot->imaginary = result;
    else
        *slot = node->on_elements ? (lap_tfl_slot){.elements = result} : (lap_tfl_slot){.numbers = result};
}

static lap_value clamped(lap_tfl_node *node, lap_value x) {
    if (!lap_type_is_integer(x.type)) return lap_limited(&node->call, x, node->low, node->high);
    x = lap_with_number(&node->call, LAP_FN_MAX, x, node->low);
    return isinf(node->high) ? x : lap_with_number(&node->call, LAP_FN_MIN, x, node->high);
}

void lap_tfl_give(lap_tfl_node *node, lap_value value) {
    lap_call *call = &node->call;
    const lap_tflite_tensor *tensor = lap_tfl_declared_output(node, node->given);
    lap_dtype dtype = node->on_elements ? lap_tfl_dtype(tensor) : lap_tfl_number_dtype(tensor);
    bool clamps = !isinf(node->low), is_quantized = lap_tfl_is_quantized(tensor);
    if (!lap_expect(call, value.storage && lap_type_is_integer(value.type) != lap_dtype_is_float(dtype),
                    "a result of the type that it computes") ||
        !lap_expect(call, !(clamps && is_quantized && node->on_elements),
                    "an input quantized as its result is"))
        return;
    if (dtype != LAP_DTYPE_I64) value = lap_convert(call->graph, value, lap_dtype_type(dtype));
    if (is_quantized && !node->on_elements && (clamps || !node->is_exact))
        value = lap_tfl_requantize(call, tensor, value, node->low, node->high);
    else if (clamps)
        value = clamped(node, value);
    lap_tfl_pass(node, lap_arg_of((lap_typed_value){dtype, value}));
}
