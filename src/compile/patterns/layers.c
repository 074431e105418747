// Patterns for activations, gates, norms and safe softmax, and for what follows a linear layer or a
// convolution.
#include <math.h>

#include "compile/patterns/causal.h"
#include "compile/patterns/patterns.h"

static bool is_map(const lap_node *node, lap_function function) {
    return node->op == LAP_OP_MAP && node->function == function && node->output.type == LAP_F32;
}

static bool is_near(float a, float b) {
    return fabsf(a - b) <= 1e-6F * fabsf(b);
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

// What a node computes, as a trace would give it.
static lap_origin origin_of(const lap_node *node) {
    return (lap_origin){node->output, node, {node->inputs[0], node->inputs[1], node->inputs[2]}};
}

static bool emit_map(const lap_rewriter *r, const lap_node *node, lap_function function, lap_value x) {
    return lap_emit(r->graph, (lap_node){LAP_OP_MAP, node->name, 1, {x}, node->output, .function = function});
}

// silu(x), or x * sigmoid(x)
static bool is_silu(const lap_usage *usages, const lap_origin *origin, lap_value *x) {
    *x = origin->inputs[0];
    for (int side = 0; lap_comes_from_map(origin, LAP_FN_MUL) && side < 2; side++) {
        lap_origin sigmoid = lap_trace(usages, &origin->inputs[side]);
        *x = origin->inputs[1 - side];
        if (lap_comes_from_map(&sigmoid, LAP_FN_SIGMOID) && lap_same_numbers(usages, x, &sigmoid.inputs[0]))
            return true;
    }
    return lap_comes_from_map(origin, LAP_FN_SILU);
}

static bool silu(const lap_rewriter *r, const lap_node *node) {
    lap_origin origin = origin_of(node);
    lap_value x;
    return is_map(node, LAP_FN_MUL) && is_silu(r->usages, &origin, &x) && emit_map(r, node, LAP_FN_SILU, x);
}

// silu(gate) * up
static bool gated(const lap_rewriter *r, const lap_node *node) {
    for (int side = 0; is_map(node, LAP_FN_MUL) && side < 2; side++) {
        lap_origin activation = lap_trace(r->usages, &node->inputs[side]);
        lap_node fused = {.op = LAP_OP_GATED, .name = node->name, .input_count = 2};
        lap_value gate;
        int64_t n = last_size(&node->output);
        if (is_silu(r->usages, &activation, &gate) && as_rows(&gate, n, &fused.inputs[0]) &&
            as_rows(&node->inputs[1 - side], n, &fused.inputs[1]) && as_rows(&node->output, n, &fused.output))
            return lap_emit(r->graph, fused);
    }
    return false;
}

// Follows a view back through clamps: view = clamp(result, low, high).
static lap_value before_clamps(const lap_usage *usages, lap_value view, float *low, float *high) {
    *low = -INFINITY;
    *high = INFINITY;
    for (int i = 0; i < 2; i++) {
        lap_origin clamp = lap_trace(usages, &view);
        if (!lap_comes_from_map(&clamp, LAP_FN_CLAMP) || clamp.node->alpha > clamp.node->beta) break;
        float inner_low = fminf(fmaxf(clamp.node->alpha, *low), *high);
        *high = fminf(fmaxf(clamp.node->beta, *low), *high);
        *low = inner_low;
        view = clamp.inputs[0];
    }
    return view;
}

// x * clamp(x + 3, 0, 6) / 6, or x * clamp(x / 6 + 1 / 2, 0, 1)
static bool hardswish(const lap_rewriter *r, const lap_node *node) {
    float factor, scale, shift, low, high;
    if (node->op != LAP_OP_MAP) return false;
    lap_origin product = lap_trace_affine(r->usages, &node->output, &factor, &shift);
    if (!lap_comes_from_map(&product, LAP_FN_MUL) || shift != 0) return false;
    for (int side = 0; side < 2; side++) {
        lap_value shifted = before_clamps(r->usages, product.inputs[1 - side], &low, &high);
        lap_value x = lap_trace_affine(r->usages, &shifted, &scale, &shift).view;
        if (low == 0 && is_near(high * factor, 1) && is_near(scale * 6, high) && shift * 2 == high &&
            lap_same_numbers(r->usages, &x, &product.inputs[side]))
            return emit_map(r, node, LAP_FN_HARDSWISH, x);
    }
    return false;
}

// x * (1 + erf(x / sqrt(2))) / 2, wherever the halving is
static bool gelu(const lap_rewriter *r, const lap_node *node) {
    float factor, shift, x_scale, x_shift, erf_scale, erf_shift, scale;
    if (node->op != LAP_OP_MAP) return false;
    lap_origin product = lap_trace_affine(r->usages, &node->output, &factor, &shift);
    if (!lap_comes_from_map(&product, LAP_FN_MUL) || shift != 0) return false;
    for (int side = 0; side < 2; side++) {
        lap_origin gate = lap_trace_affine(r->usages, &product.inputs[1 - side], &erf_scale, &erf_shift);
        if (!lap_comes_from_map(&gate, LAP_FN_ERF) || erf_scale != erf_shift) continue;
        lap_value x = lap_trace_affine(r->usages, &product.inputs[side], &x_scale, &x_shift).view;
        lap_value inner = lap_trace_affine(r->usages, &gate.inputs[0], &scale, &shift).view;
        if (x_shift == 0 && shift == 0 && is_near(scale, sqrtf(0.5F)) &&
            is_near(factor * x_scale * erf_scale, 0.5F) && x.type == LAP_F32 &&
            lap_same_numbers(r->usages, &x, &inner))
            return emit_map(r, node, LAP_FN_GELU, x);
    }
    return false;
}

// Whether the origin is a reduction of rows like those of `rows`, repeated along each. Then `rows` is what it
// reduced.
static bool is_row_reduction(const lap_origin *origin, lap_reduction reduction, lap_value *rows) {
    if (!lap_comes_from(origin, LAP_OP_REDUCE) || origin->node->reduction != reduction) return false;
    const lap_value *x = &origin->node->inputs[0];
    lap_value repeated = origin->node->output;
    repeated.shape = x->shape;
    repeated.stride[x->shape.rank - 1] = 0;
    lap_shape shape = origin->view.shape;
    return lap_shape_elements(&x->shape) == lap_shape_elements(&shape) &&
           last_size(x) == last_size(&origin->view) && lap_view_as(&repeated, shape, &repeated) &&
           lap_value_is_same(&repeated, &origin->view) && lap_view_as(x, shape, rows);
}

// Whether `factor` is root(mean(x * x) + epsilon) along the rows of x.
static bool is_norm_factor(const lap_usage *usages, const lap_value *factor, lap_function root,
                           const lap_value *x, float *epsilon) {
    lap_origin rooted = lap_trace(usages, factor);
    if (!lap_comes_from_map(&rooted, root)) return false;
    float scale;
    lap_value squares;
    lap_origin sum = lap_trace_affine(usages, &rooted.inputs[0], &scale, epsilon);
    if (!is_row_reduction(&sum, LAP_REDUCE_SUM, &squares)) return false;
    lap_origin square = lap_trace(usages, &squares);
    return lap_comes_from_map(&square, LAP_FN_MUL) && lap_same_numbers(usages, &square.inputs[0], x) &&
           lap_same_numbers(usages, &square.inputs[1], x) && is_near(scale * (float)x->shape.size[1], 1);
}

// x * factor * weight, in either order of each product. It may divide by a square root instead.
static bool rms_norm(const lap_rewriter *r, const lap_node *node) {
    for (int order = 0; is_map(node, LAP_FN_MUL) && order < 4; order++) {
        lap_node fused = {.op = LAP_OP_RMS_NORM, .name = node->name, .input_count = 2};
        lap_value scaled, weights;
        int64_t n = last_size(&node->output);
        if (!as_rows(&node->inputs[order / 2], n, &scaled) ||
            !as_rows(&node->inputs[1 - order / 2], n, &weights) ||
            !as_rows(&node->output, n, &fused.output) ||
            (weights.shape.size[0] > 1 && weights.stride[0] != 0))
            continue;
        lap_origin product = lap_trace(r->usages, &scaled);
        const lap_value *x = &product.inputs[order % 2];
        bool divides = lap_comes_from_map(&product, LAP_FN_DIV) && order % 2 == 0;
        if ((!divides && !lap_comes_from_map(&product, LAP_FN_MUL)) || x->stride[1] != 1 ||
            !is_norm_factor(r->usages, &product.inputs[1 - order % 2], divides ? LAP_FN_SQRT : LAP_FN_RSQRT,
                            x, &fused.epsilon))
            continue;
        fused.inputs[0] = *x;
        fused.inputs[1] = (lap_value){weights.storage, LAP_F32, LAP_SHAPE(n), {1}, weights.offset};
        return lap_emit(r->graph, fused);
    }
    return false;
}

// where(not any(x != -infinity), 0, softmax(x)), which is how PyTorch's attention guards tokens that see
// nothing
static bool safe_softmax(const lap_rewriter *r, const lap_node *node) {
    double zero, never;
    if (!is_map(node, LAP_FN_WHERE) || !lap_is_number(r->usages, &node->inputs[1], &zero) || zero != 0)
        return false;
    bool none = false, unequal = false;
    lap_origin softmax = lap_trace(r->usages, &node->inputs[2]),
               any = lap_trace_truth(r->usages, &node->inputs[0], &none);
    lap_value tests;
    if (!lap_comes_from(&softmax, LAP_OP_SOFTMAX) || softmax.node->softmax != LAP_SOFTMAX_PLAIN ||
        !lap_value_is_same(&softmax.view, &softmax.node->output) || !none ||
        !is_row_reduction(&any, LAP_REDUCE_MAX, &tests) || tests.type != LAP_I32)
        return false;
    lap_origin test = lap_trace_truth(r->usages, &tests, &unequal);
    if (!lap_comes_from_map(&test, unequal ? LAP_FN_EQUAL : LAP_FN_NOT_EQUAL) ||
        !lap_is_number(r->usages, &test.inputs[1], &never) || never != -INFINITY ||
        !lap_same_numbers(r->usages, &test.inputs[0], &softmax.inputs[0]))
        return false;
    return lap_emit(
        r->graph,
        (lap_node){
            LAP_OP_SOFTMAX, node->name, 1, {softmax.inputs[0]}, node->output, .softmax = LAP_SOFTMAX_SAFE});
}

static bool clamped_convolution(const lap_rewriter *r, const lap_node *node) {
    const lap_value *x = &node->inputs[0];
    const lap_node *source = is_map(node, LAP_FN_CLAMP) ? lap_sole_writer(r->usages, x) : NULL;
    if (!source || source->op != LAP_OP_CONVOLUTION || r->usages[x->storage->id].reads > 1 ||
        x->storage->is_output || !lap_reads_settled_values(r->usages, source) ||
        source->convolution.low > -INFINITY || source->convolution.high < INFINITY ||
        !lap_maps_in_order(node, 0))
        return false;
    lap_node fused = *source;
    fused.output.storage = node->output.storage;
    fused.convolution.low = node->alpha;
    fused.convolution.high = node->beta;
    return lap_emit(r->graph, fused);
}

bool lap_find_layer(const lap_rewriter *r, const lap_node *node) {
    return silu(r, node) || gated(r, node) || hardswish(r, node) || gelu(r, node) || rms_norm(r, node) ||
           safe_softmax(r, node) || clamped_convolution(r, node);
}

bool lap_flatten_residual(const lap_rewriter *r, const lap_node *node) {
    for (int side = 0; is_map(node, LAP_FN_ADD) && side < 2; side++) {
        const lap_node *layer = lap_sole_writer(r->usages, &node->inputs[side]);
        if (!layer || (layer->op != LAP_OP_LINEAR && layer->op != LAP_OP_RMS_NORM)) continue;
        lap_node flat = *node;
        int64_t n = last_size(&layer->output);
        if (as_rows(&node->inputs[0], n, &flat.inputs[0]) && as_rows(&node->inputs[1], n, &flat.inputs[1]) &&
            as_rows(&node->output, n, &flat.output))
            return lap_emit(r->graph, flat);
    }
    return false;
}
