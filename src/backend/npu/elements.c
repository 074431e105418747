// The layers that work element by element, or only move elements.
#include "backend/npu/translate.h"

#define NO_ACTIVATION "its result is clamped to fewer than 256 codes"

static lap_npu_op op_of(lap_function function) {
    switch (function) {
    case LAP_FN_ADD: return LAP_NPU_ADD;
    case LAP_FN_SUB: return LAP_NPU_SUB;
    case LAP_FN_MUL: return LAP_NPU_MUL;
    case LAP_FN_SIGMOID: return LAP_NPU_SIGMOID;
    case LAP_FN_TANH: return LAP_NPU_TANH;
    default: return LAP_NPU_HARDSWISH;
    }
}

void lap_translate_map(lap_translation *t, const lap_node *const *nodes) {
    const lap_node *map = nodes[0];
    lap_npu_operator op = {op_of(map->function), .input_count = map->input_count};
    lap_value y = lap_as_laid_out(t, &map->output, &map->output), x[2] = {0};
    for (int i = 0; i < map->input_count; i++) x[i] = lap_as_laid_out(t, &map->inputs[i], &map->output);
    for (int i = 0; i < map->input_count; i++) {
        for (int axis = 0; axis < LAP_NPU_RANK; axis++)
            if (!x[i].stride[axis] && x[!i].stride[axis])
                x[i].shape.size[axis] = 1; // the operator broadcasts
        op.inputs[i] = lap_take(t, x[i]);
    }
    op.settings.activation = lap_activation(t);
    lap_require(t, map->input_count == 2 || !op.settings.activation, NO_ACTIVATION);
    lap_give_operator(t, op, y);
}

// The same codes in the same order need no operator, and take any shape.
static void pass_on(lap_translation *t, lap_value x) {
    const lap_shape *inside = lap_shape_inside(t, x.storage);
    if (inside && lap_is_whole(&x)) lap_view_as(&x, *inside, &x);
    lap_give_tensor(t, lap_take_as(t, x, t->quant));
}

// A float input needs no operator, since the host quantizes every input of the model.
void lap_translate_quantize(lap_translation *t, const lap_node *const *nodes) {
    lap_value x = lap_as_laid_out(t, &nodes[0]->inputs[0], &nodes[0]->output);
    lap_value y = lap_as_laid_out(t, &nodes[0]->output, &nodes[0]->output);
    lap_quant_params from = lap_npu_quant_params(x.storage);
    lap_require(t, lap_is_whole(&y), LAP_STRANGE_LAYOUT);
    if (!from.scale || lap_is_quantized_alike(from, t->quant)) {
        pass_on(t, x);
        return;
    }
    if (lap_activation(t))
        lap_give_clamped(t, x, y);
    else
        lap_give_operator(
            t, (lap_npu_operator){LAP_NPU_QUANTIZE, .input_count = 1, .inputs = {lap_take(t, x)}}, y);
}

void lap_translate_copy(lap_translation *t, const lap_node *const *nodes) {
    const lap_value *source = &nodes[0]->inputs[0], *target = &nodes[0]->output;
    lap_value x = lap_as_laid_out(t, source, target), y = lap_as_laid_out(t, target, target);
    lap_value stored = lap_as_laid_out(t, source, source);
    lap_require(t, lap_is_whole(&y), LAP_STRANGE_LAYOUT);
    lap_require(t, lap_is_whole(&stored), "it slices or repeats its input");
    if (lap_is_whole(&x)) {
        pass_on(t, x);
        return;
    }
    int32_t axes[LAP_NPU_RANK];
    for (int axis = 0; axis < LAP_NPU_RANK; axis++) {
        axes[axis] = axis;
        for (int from = 0; x.shape.size[axis] > 1 && from < LAP_NPU_RANK; from++)
            if (stored.stride[from] == x.stride[axis]) axes[axis] = from;
    }
    lap_npu_operator op = {LAP_NPU_TRANSPOSE, .input_count = 2, .inputs = {lap_take(t, stored)}};
    op.inputs[1] = lap_add_integers(t, axes, LAP_SHAPE(LAP_NPU_RANK));
    lap_give_operator(t, op, y);
}

// Whether `piece` has the strides of `whole`, as a slice of it does.
static bool is_laid_like(const lap_value *piece, const lap_value *whole) {
    bool alike = piece->shape.rank == whole->shape.rank;
    for (int axis = 0; alike && axis < whole->shape.rank; axis++)
        alike = piece->shape.size[axis] == 1 || (piece->stride[axis] == whole->stride[axis] &&
                                                 piece->shape.size[axis] <= whole->shape.size[axis]);
    return alike;
}

// (a fill with zeros, a copy into the middle)
void lap_translate_pad(lap_translation *t, const lap_node *const *nodes) {
    const lap_value *whole = &nodes[0]->output, *middle = &nodes[1]->output;
    if (!lap_require(t, is_laid_like(middle, whole), LAP_STRANGE_LAYOUT)) return;
    lap_value x = lap_as_laid_out(t, &nodes[1]->inputs[0], whole), y = lap_as_laid_out(t, whole, whole);
    if (!lap_require(t, lap_is_whole(&y), LAP_STRANGE_LAYOUT)) return;
    int32_t margins[LAP_NPU_RANK][2];
    int64_t offset = middle->offset;
    for (int axis = LAP_NPU_RANK; axis-- > 0; offset /= y.shape.size[axis]) {
        margins[axis][0] = (int32_t)(offset % y.shape.size[axis]);
        margins[axis][1] = (int32_t)(y.shape.size[axis] - x.shape.size[axis] - margins[axis][0]);
        lap_require(t, margins[axis][1] >= 0, LAP_STRANGE_LAYOUT);
    }
    lap_npu_operator op = {LAP_NPU_PAD, .input_count = 2, .inputs = {lap_take(t, x)}};
    op.inputs[1] = lap_add_integers(t, (const int32_t *)margins, LAP_SHAPE(LAP_NPU_RANK, 2));
    lap_give_operator(t, op, y);
}

// Whether the copies fill their storage one after another along the axis. `whole` is then all of it.
static bool join_along(const lap_node *const *copies, int axis, lap_value *whole) {
    *whole = copies[0]->output;
    whole->offset = whole->shape.size[axis] = 0;
    for (; *copies; copies++) {
        lap_value expected = *whole, piece = (*copies)->output;
        expected.offset = whole->shape.size[axis] * whole->stride[axis];
        expected.shape.size[axis] = piece.shape.size[axis];
        if (!lap_value_is_same(&piece, &expected)) return false;
        whole->shape.size[axis] += piece.shape.size[axis];
    }
    return true;
}

void lap_translate_concatenation(lap_translation *t, const lap_node *const *nodes) {
    lap_value whole = nodes[0]->output;
    int axis = 0;
    while (axis < whole.shape.rank && !join_along(nodes, axis, &whole)) axis++;
    if (!lap_require(t, axis < whole.shape.rank, LAP_STRANGE_LAYOUT)) return;
    lap_value y = lap_as_laid_out(t, &whole, &whole);
    lap_npu_operator op = {.op = LAP_NPU_CONCATENATION};
    for (int i = 0; i < LAP_NPU_RANK; i++)
        if (y.stride[i] == whole.stride[axis]) op.settings.axis = i;
    for (; *nodes; nodes++) {
        const lap_value *x = &(*nodes)->inputs[0];
        lap_require(t, lap_npu_quant_params(x->storage).zero_point == t->quant.zero_point,
                    "its inputs have different zero points");
        op.inputs[op.input_count++] = lap_take(t, lap_as_laid_out(t, x, &whole));
    }
    lap_give_operator(t, op, y);
}
