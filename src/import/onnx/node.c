#include "import/onnx/node.h"

#include <string.h>

#include "base/arith.h"
#include "import/core/dtype.h"

void lap_onnx_run(lap_onnx_call *onnx) {
    lap_call *call = &onnx->call;
    lap_operator row = {onnx->op->name, onnx->op->lower, onnx->op->variant};
    lap_arg *args = LAP_SCRATCH(call->importer, lap_arg, call->count);
    if (!args || !lap_spend(call->importer, 1 + call->count)) return;
    for (size_t i = 0; i < call->count; i++) args[i] = onnx->inputs[i].arg;
    call->args = args;
    call->op = &row;
    onnx->given = 0;
    onnx->first_node = call->graph->nodes.count;
    lap_onnx_set_type(call, call->count && onnx->inputs->type ? onnx->inputs->type : LAP_ONNX_FLOAT);
    row.lower(call);
    for (size_t i = onnx->given; i < onnx->output_count; i++)
        lap_expect(call, !lap_onnx_wants(call, i), "fewer outputs");
    call->op = NULL;
}

lap_onnx_type lap_onnx_input_type(lap_call *call, size_t index) {
    return index < call->count ? lap_onnx_call_of(call)->inputs[index].type : LAP_ONNX_UNDEFINED;
}

lap_arg lap_onnx_input(lap_call *call, size_t index) {
    return *lap_arg_at(call, index);
}

lap_shape lap_onnx_input_shape(lap_call *call, size_t index) {
    return lap_shape_of(call, lap_arg_at(call, index));
}

lap_arg lap_onnx_stored(lap_call *call, lap_arg x) {
    if (x.kind != LAP_ARG_TYPED || lap_dtype_bytes(x.typed.dtype) > sizeof(int32_t) ||
        !lap_is_known(call, x.typed.value))
        return x;
    lap_value value = x.typed.value;
    size_t count = lap_shape_elements(&value.shape), bytes = count * lap_dtype_bytes(x.typed.dtype);
    lap_shape words = LAP_SHAPE((int64_t)lap_div_up(bytes, sizeof(int32_t)));
    const void *elements = lap_evaluate(call, value);
    void *draft = elements ? lap_draft(call, LAP_I32, words) : NULL;
    if (draft) lap_dtype_store(value.type, elements, x.typed.dtype, draft, count);
    const lap_storage *kept = lap_keep(call, LAP_I32, words, draft).storage;
    if (!kept) return (lap_arg){0};
    return lap_arg_stored(call->importer, (lap_region){kept->constant.data, bytes}, x.typed.dtype,
                          value.shape);
}

const lap_onnx_attribute *lap_onnx_attribute_of(lap_call *call, const char *name, int kind) {
    const lap_onnx_attribute *attribute =
        name ? lap_onnx_find_attribute(lap_onnx_call_of(call)->node, name) : NULL;
    if (!attribute || attribute->kind == kind) return attribute;
    lap_import_fail(call->importer, LAP_ERROR_FORMAT, "its attribute %s is of the wrong type", name);
    return NULL;
}

int64_t lap_onnx_integer(lap_call *call, const char *name, int64_t fallback) {
    const lap_onnx_attribute *attribute = lap_onnx_attribute_of(call, name, LAP_ONNX_INTEGER);
    return attribute ? attribute->integer : fallback;
}

double lap_onnx_real(lap_call *call, const char *name, double fallback) {
    const lap_onnx_attribute *attribute = lap_onnx_attribute_of(call, name, LAP_ONNX_REAL);
    return attribute ? attribute->real : fallback;
}

int lap_onnx_axis(lap_call *call, int64_t fallback, int rank) {
    return lap_axis(call, lap_onnx_integer(call, "axis", fallback), rank);
}

// Finds a word in a list whose items end with `separator`, and which itself ends with one of `ends`. Gives
// its place or -1, and moves `list` past the word.
static int find_word(const char **list, const char *word, char separator, const char *ends) {
    size_t length = strlen(word);
    for (int place = 0;; place++) {
        if (length == strcspn(*list, " =|") && strncmp(*list, word, length) == 0)
            return *list += length, place;
        while (**list != separator && !strchr(ends, **list)) ++*list;
        if (**list != separator) return -1;
        ++*list;
    }
}

int lap_onnx_find_choice(const lap_onnx_operator *op, const char *name, const char *value) {
    const char *list = op->attributes;
    if (!list || find_word(&list, name, ' ', "") < 0) return -1;
    return *list++ == '=' && value ? find_word(&list, value, '|', " ") : 0;
}

int lap_onnx_choice(lap_call *call, const char *name) {
    const lap_onnx_attribute *attribute = lap_onnx_attribute_of(call, name, LAP_ONNX_TEXT);
    int place = attribute ? lap_onnx_find_choice(lap_onnx_call_of(call)->op, name, attribute->text) : 0;
    return lap_expect(call, place >= 0, "attributes with values that it knows") ? place : 0;
}

// An input's elements as `type`, which is i64 or f32. NULL after a failure.
static const void *elements_of(lap_call *call, size_t index, lap_type type, size_t *count) {
    lap_value x = lap_typed_arg(call, index).value;
    const void *found = lap_evaluate(call, x);
    size_t elements = found ? lap_shape_elements(&x.shape) : 0;
    void *converted = lap_scratch(call->importer, elements, sizeof(int64_t));
    bool is_integer = lap_type_is_integer(x.type);
    *count = lap_expect(call, is_integer || type == LAP_F32, "integers as its sizes and axes") ? elements : 0;
    for (size_t i = 0; i < *count; i++) {
        lap_scalar number = lap_element_load(x.type, found, (int64_t)i);
        if (is_integer && type == LAP_F32) number.f = (double)number.i;
        lap_element_store(type, converted, (int64_t)i, number);
    }
    return converted;
}

lap_onnx_list lap_onnx_integers(lap_call *call, const char *name, size_t index) {
    const lap_onnx_attribute *attribute = lap_onnx_attribute_of(call, name, LAP_ONNX_INTEGERS);
    if (attribute) return (lap_onnx_list){attribute->integers, attribute->count};
    lap_onnx_list list = {0};
    if (lap_has_arg(call, index)) list.items = elements_of(call, index, LAP_I64, &list.count);
    return list;
}

lap_shape lap_onnx_shape(lap_call *call, const char *name, size_t index) {
    lap_onnx_list list = lap_onnx_integers(call, name, index);
    lap_shape shape = {0};
    if (!lap_expect(call, list.count <= LAP_MAX_RANK, "at most 6 axes")) return shape;
    for (; (size_t)shape.rank < list.count; shape.rank++) shape.size[shape.rank] = list.items[shape.rank];
    return shape;
}

const float *lap_onnx_reals(lap_call *call, const char *name, size_t index, size_t *count) {
    const lap_onnx_attribute *attribute = lap_onnx_attribute_of(call, name, LAP_ONNX_REALS);
    *count = attribute ? attribute->count : 0;
    if (attribute) return attribute->reals;
    return lap_has_arg(call, index) ? elements_of(call, index, LAP_F32, count) : NULL;
}

void lap_onnx_set_type(lap_call *call, lap_onnx_type type) {
    lap_expect(call, lap_onnx_type_bits(type) > 0, "an element type that Lapilli has");
    lap_onnx_call_of(call)->type = type;
    call->dtypes[0] = lap_onnx_dtype(type);
}

void lap_onnx_give_value(lap_call *call, lap_onnx_value result) {
    lap_onnx_call *onnx = lap_onnx_call_of(call);
    if (onnx->given < onnx->output_count) onnx->outputs[onnx->given++] = result;
}

void lap_onnx_give_as(lap_call *call, lap_onnx_type type, lap_arg result) {
    lap_onnx_give_value(call, (lap_onnx_value){result, .type = type});
}

void lap_onnx_give(lap_call *call, lap_arg result) {
    const lap_onnx_call *onnx = lap_onnx_call_of(call);
    lap_dtype dtype = lap_promote(call, &result, 1);
    // Arithmetic in a wider dtype does not wrap around where the type does.
    bool may_outgrow = lap_onnx_is_widened(onnx->type) && !lap_dtype_is_float(dtype) &&
                       call->graph->nodes.count > onnx->first_node;
    if (dtype != call->dtypes[0] || may_outgrow) result = lap_onnx_convert(call, &result, onnx->type, true);
    lap_onnx_give_as(call, onnx->type, result);
}

void lap_onnx_give_computed(lap_call *call, lap_value result) {
    lap_onnx_give(call, lap_arg_computed(result));
}

void lap_onnx_give_moved(lap_call *call, lap_value result) {
    lap_onnx_give_as(call, lap_onnx_call_of(call)->type,
                     lap_arg_of((lap_typed_value){call->dtypes[0], result}));
}

bool lap_onnx_wants(lap_call *call, size_t output) {
    const lap_onnx_call *onnx = lap_onnx_call_of(call);
    return output < onnx->output_count && onnx->node->outputs[output];
}

const lap_onnx_usage *lap_onnx_result_usage(lap_call *call) {
    const lap_onnx_call *onnx = lap_onnx_call_of(call);
    return &onnx->program->usages[onnx->node->output_count ? onnx->node->outputs[0] : 0];
}

lap_call lap_onnx_shared(lap_call *call, const char *name, lap_dtype dtype, lap_dtype rest,
                         const lap_arg *args, size_t count) {
    lap_call inner = {call->importer, call->graph, .args = args, .count = count,
                      .dtypes = {dtype, rest, rest, rest}};
    lap_call_operator(&inner, name);
    return inner;
}

lap_arg lap_onnx_reshaped(lap_call *call, lap_arg x, lap_shape shape) {
    return LAP_SHARED_AS(call, lap_promote(call, &x, 1), "aten::view", x, lap_arg_integers(call, shape));
}

lap_arg lap_onnx_transposed(lap_call *call, lap_arg x, int axis_a, int axis_b) {
    return LAP_SHARED_AS(call, lap_promote(call, &x, 1), "aten::transpose", x, lap_arg_integer(axis_a),
                         lap_arg_integer(axis_b));
}
