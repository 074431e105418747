// Finds fused operators where an exporter has decomposed them. The last node of a match becomes the fused
// one, and pruning then drops the rest if nothing else reads them.
#include <math.h>

#include "base/arith.h"
#include "compile/passes.h"
#include "compile/usage.h"

typedef bool pattern(const lap_usage *usages, lap_node *node);

static bool is_map(const lap_node *node, lap_function function) {
    return node && node->op == LAP_OP_MAP && node->function == function && node->output.type == LAP_F32;
}

static bool as_vector(const lap_value *x, lap_value *vector) {
    return lap_view_as(x, LAP_SHAPE((int64_t)lap_shape_elements(&x->shape)), vector);
}

// Whether the two are the same elements in the same order, whatever their shapes.
static bool is_same(const lap_value *a, const lap_value *b) {
    lap_value reshaped;
    return lap_shape_elements(&a->shape) == lap_shape_elements(&b->shape) &&
           lap_view_as(a, b->shape, &reshaped) && lap_value_is_same(&reshaped, b);
}

// The node whose result is `value`, if it could be computed again later.
static const lap_node *source_of(const lap_usage *usages, const lap_value *value) {
    const lap_node *node = lap_sole_writer(usages, value);
    return node && is_same(value, &node->output) && lap_reads_settled_values(usages, node) ? node : NULL;
}

// Views a value as dense rows of `columns`.
static bool as_rows(const lap_value *x, int64_t columns, lap_value *rows) {
    int64_t elements = (int64_t)lap_shape_elements(&x->shape);
    return elements % columns == 0 && lap_view_as(x, LAP_SHAPE(elements / columns, columns), rows) &&
           rows->stride[1] == 1;
}

static int64_t last_size(const lap_value *x) {
    return x->shape.rank ? x->shape.size[x->shape.rank - 1] : 1;
}

// x * sigmoid(x)
static bool silu(const lap_usage *usages, lap_node *node) {
    for (int side = 0; is_map(node, LAP_FN_MUL) && side < 2; side++) {
        const lap_node *sigmoid = source_of(usages, &node->inputs[side]);
        if (!is_map(sigmoid, LAP_FN_SIGMOID) || !is_same(&node->inputs[1 - side], &sigmoid->inputs[0]))
            continue;
        *node = (lap_node){.op = LAP_OP_MAP,
                           .name = node->name,
                           .input_count = 1,
                           .inputs = {node->inputs[1 - side]},
                           .output = node->output,
                           .function = LAP_FN_SILU};
        return true;
    }
    return false;
}

// silu(gate) * up
static bool gated(const lap_usage *usages, lap_node *node) {
    for (int side = 0; is_map(node, LAP_FN_MUL) && side < 2; side++) {
        const lap_node *activation = source_of(usages, &node->inputs[side]);
        lap_node fused = {.op = LAP_OP_GATED, .name = node->name, .input_count = 2};
        int64_t n = last_size(&node->output);
        if (!is_map(activation, LAP_FN_SILU) || !as_rows(&activation->inputs[0], n, &fused.inputs[0]) ||
            !as_rows(&node->inputs[1 - side], n, &fused.inputs[1]) ||
            !as_rows(&node->output, n, &fused.output))
            continue;
        *node = fused;
        return true;
    }
    return false;
}

static bool is_constant_number(const lap_value *x, float *number) {
    lap_value all;
    const lap_storage *storage = x->storage;
    if (storage->kind != LAP_CONSTANT || !storage->constant.data || !as_vector(x, &all)) return false;
    *number = ((const float *)storage->constant.data)[x->offset];
    return all.shape.size[0] == 1 || all.stride[0] == 0;
}

// Follows a value back through scaling and shifting by numbers: value = result * scale + shift.
static const lap_node *before_affine(const lap_usage *usages, const lap_value *value, float *scale,
                                     float *shift) {
    *scale = 1;
    *shift = 0;
    for (;;) {
        const lap_node *node = source_of(usages, value);
        float times = 1, plus = 0;
        if (is_map(node, LAP_FN_AFFINE)) {
            times = node->alpha;
            plus = node->beta;
        } else if (!(is_map(node, LAP_FN_ADD) && is_constant_number(&node->inputs[1], &plus)) &&
                   !(is_map(node, LAP_FN_MUL) && is_constant_number(&node->inputs[1], &times))) {
            return node;
        }
        *shift += *scale * plus;
        *scale *= times;
        value = &node->inputs[0];
    }
}

// Whether `factor` is rsqrt(mean(x * x) + epsilon) along the rows of x, and the same along each row.
static bool is_norm_factor(const lap_usage *usages, const lap_value *factor, const lap_value *x,
                           float *epsilon) {
    lap_value column;
    if (!lap_view_as(factor, x->shape, &column) || column.stride[1] != 0) return false;
    column.shape.size[1] = 1;
    const lap_node *rsqrt = source_of(usages, &column);
    float scale;
    const lap_node *sum =
        is_map(rsqrt, LAP_FN_RSQRT) ? before_affine(usages, &rsqrt->inputs[0], &scale, epsilon) : NULL;
    if (!sum || sum->op != LAP_OP_REDUCE || sum->reduction != LAP_REDUCE_SUM) return false;
    const lap_node *square = source_of(usages, &sum->inputs[0]);
    return is_map(square, LAP_FN_MUL) && is_same(&square->inputs[0], x) && is_same(&square->inputs[1], x) &&
           fabsf(scale * (float)x->shape.size[1] - 1) < 1e-6F;
}

// x * factor * weight, in either order of each product
static bool rms_norm(const lap_usage *usages, lap_node *node) {
    for (int order = 0; is_map(node, LAP_FN_MUL) && order < 4; order++) {
        const lap_node *scaled = source_of(usages, &node->inputs[order / 2]);
        lap_node fused = {.op = LAP_OP_RMS_NORM, .name = node->name, .input_count = 2};
        lap_value *x = &fused.inputs[0], weights;
        int64_t n = last_size(&node->output);
        if (!is_map(scaled, LAP_FN_MUL) || !as_rows(&scaled->inputs[order % 2], n, x) ||
            !as_rows(&node->inputs[1 - order / 2], n, &weights) ||
            !as_rows(&node->output, n, &fused.output) ||
            (weights.shape.size[0] > 1 && weights.stride[0] != 0) ||
            !is_norm_factor(usages, &scaled->inputs[1 - order % 2], x, &fused.epsilon))
            continue;
        fused.inputs[1] = (lap_value){weights.storage, LAP_F32, LAP_SHAPE(n), {1}, weights.offset};
        *node = fused;
        return true;
    }
    return false;
}

// A bias or residual after a linear layer takes that layer's shape, in which the two can be one step.
static bool residual(const lap_usage *usages, lap_node *node) {
    for (int side = 0; is_map(node, LAP_FN_ADD) && side < 2; side++) {
        const lap_node *linear = source_of(usages, &node->inputs[side]);
        if (!linear || linear->op != LAP_OP_LINEAR) continue;
        lap_node flat = *node;
        int64_t n = last_size(&linear->output);
        if (!as_rows(&node->inputs[0], n, &flat.inputs[0]) ||
            !as_rows(&node->inputs[1], n, &flat.inputs[1]) || !as_rows(&node->output, n, &flat.output))
            continue;
        *node = flat;
        return true;
    }
    return false;
}

static bool clamped_convolution(const lap_usage *usages, lap_node *node) {
    const lap_value *x = &node->inputs[0];
    const lap_node *source = is_map(node, LAP_FN_CLAMP) ? lap_sole_writer(usages, x) : NULL;
    if (!source || source->op != LAP_OP_CONVOLUTION || usages[x->storage->id].reads > 1 ||
        x->storage->is_output || !lap_reads_settled_values(usages, source) ||
        source->convolution.low > -INFINITY || source->convolution.high < INFINITY)
        return false;
    // The clamp must cover all of the result, and lay its own out alike.
    lap_value alike = node->output;
    alike.storage = x->storage;
    alike.offset = source->output.offset;
    if (!lap_value_is_same(&alike, x) ||
        lap_shape_elements(&x->shape) != lap_shape_elements(&source->output.shape))
        return false;
    lap_node fused = *source;
    fused.output.storage = node->output.storage;
    fused.output.offset = node->output.offset;
    fused.convolution.low = node->alpha;
    fused.convolution.high = node->beta;
    *node = fused;
    return true;
}

lap_status lap_recognise(lap_graph *graph, lap_error *error) {
    static pattern *const patterns[] = {silu, gated, rms_norm, residual, clamped_convolution};
    const lap_usage *usages = lap_find_usages(graph);
    if (!usages) return LAP_NO_MEMORY(error);
    for (size_t n = 0; n < graph->nodes.count; n++)
        for (size_t i = 0; i < LAP_COUNT(patterns) && !patterns[i](usages, &graph->nodes.items[n]); i++)
            continue;
    return LAP_OK;
}
