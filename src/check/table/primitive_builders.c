// The graphs of the cases of the primitives other than maps.
#include <math.h>

#include "base/arith.h"
#include "check/table/builders.h"

enum { FIRST_SPATIAL = 2, STRAY_INDICES = 3 };

// Values as the case's flags ask. They lean upward, so that no sum is mere rounding.
static float values(lap_trial *trial, size_t index) {
    static const float specials[] = {NAN, INFINITY, -INFINITY, -INFINITY};
    unsigned flags = trial->settings.flags;
    float x = lap_uniform(trial, index), chance = fabsf(lap_uniform(trial, index));
    size_t pick = (size_t)(chance * 4 * (float)LAP_MAX(trial->settings.shape.size[trial->settings.axis], 3));
    if (flags & LAP_CASE_SPECIAL && pick < LAP_COUNT(specials)) return specials[pick]; // about one a line
    if (flags & LAP_CASE_TIES) return roundf(3 * x + 0.5F);
    if (flags & LAP_CASE_INTEGERS) return 2e9F * x;
    return (flags & LAP_CASE_LARGE ? 200 : 1) * (x + 0.5F);
}

// Long products of these stay in range, and those of odd integers do not become 0.
static float factors(lap_trial *trial, size_t index) {
    float x = lap_uniform(trial, index);
    return trial->settings.flags & LAP_CASE_INTEGERS ? 2 * roundf(9 * x) + 1 : copysignf(1, x) + x / 256;
}

// With repeats, and some outside the line at both ends.
static float indices(lap_trial *trial, size_t index) {
    float half = (float)trial->settings.shape.size[trial->settings.axis] / 2, x = lap_uniform(trial, index);
    return index % 17 == 5 ? 2e9F * x : half + (half + STRAY_INDICES) * x;
}

static lap_value operand(lap_trial *trial, lap_shape shape, lap_source *source) {
    return lap_trial_view(trial, trial->settings.flags & LAP_CASE_INTEGERS ? LAP_I32 : LAP_F32, shape,
                          source);
}

void lap_build_reduce(lap_trial *trial, const lap_case *c) {
    lap_graph *g = &trial->graph;
    lap_value x = operand(trial, c->shape, values);
    lap_output(g, lap_reduce(g, LAP_REDUCE_SUM, x, c->axis));
    lap_output(g, lap_reduce(g, LAP_REDUCE_PRODUCT, operand(trial, c->shape, factors), c->axis));
    for (int pick = LAP_REDUCE_MAX; pick <= LAP_REDUCE_ARGMIN && c->shape.size[c->axis] > 0; pick++)
        lap_output(g, lap_reduce(g, (lap_reduction)pick, x, c->axis));
}

void lap_build_scan(lap_trial *trial, const lap_case *c) {
    lap_output(&trial->graph, lap_scan(&trial->graph, operand(trial, c->shape, values), c->axis));
}

void lap_build_softmax(lap_trial *trial, const lap_case *c) {
    lap_graph *g = &trial->graph;
    lap_value x = operand(trial, c->shape, values);
    lap_output(g, lap_softmax(g, x, c->axis, LAP_SOFTMAX_PLAIN));
    lap_output(g, lap_softmax(g, x, c->axis, LAP_SOFTMAX_LOG));
    lap_output(g, lap_softmax(g, x, c->axis, LAP_SOFTMAX_SAFE));
    lap_output(g, lap_softmax(g, lap_affine(g, x, 0, -INFINITY), c->axis, LAP_SOFTMAX_SAFE));
}

void lap_build_argsort(lap_trial *trial, const lap_case *c) {
    lap_graph *g = &trial->graph;
    lap_value x = operand(trial, c->shape, values);
    lap_output(g, lap_argsort(g, x, c->axis, false));
    lap_output(g, lap_argsort(g, x, c->axis, true));
}

// Lines of n indices.
static lap_value index_lines(lap_trial *trial, const lap_case *c) {
    lap_shape shape = c->shape;
    for (int axis = 0; c->flags & LAP_CASE_BROADCAST && axis < shape.rank; axis++) shape.size[axis] = 1;
    shape.size[c->axis] = c->n;
    return lap_trial_view(trial, LAP_I32, shape, indices);
}

void lap_build_gather(lap_trial *trial, const lap_case *c) {
    lap_value x = operand(trial, c->shape, values);
    lap_output(&trial->graph, lap_gather(&trial->graph, x, c->axis, index_lines(trial, c)));
}

// The values are gathered by the same index, so those that meet are equal, and it does not matter which wins.
void lap_build_scatter(lap_trial *trial, const lap_case *c) {
    lap_graph *g = &trial->graph;
    lap_value index = index_lines(trial, c),
              x = lap_gather(g, operand(trial, c->shape, values), c->axis, index);
    for (int accumulate = 0; accumulate < 2; accumulate++) {
        lap_value target = operand(trial, c->shape, values);
        lap_scatter(g, target, c->axis, index, x, accumulate);
        lap_output(g, target);
    }
}

void lap_build_matmul(lap_trial *trial, const lap_case *c) {
    lap_graph *g = &trial->graph;
    int last = c->shape.rank - 1, k_axis = c->flags & LAP_CASE_TRANSPOSED ? last : last - 1;
    lap_shape second = c->shape;
    if (c->flags & LAP_CASE_BROADCAST) second.size[0] = 1;
    second.size[last] = second.size[last - 1] = c->n;
    second.size[k_axis] = c->shape.size[last];
    lap_value a = lap_trial_input(trial, c->shape, values), b = lap_trial_input(trial, second, lap_uniform);
    lap_output(g, lap_matmul(g, a, lap_transpose(g, b, k_axis, last - 1)));
}

static void find_sizes(const lap_case *c, int64_t sizes[LAP_SPATIAL_AXES]) {
    const lap_window *w = &c->convolution.window;
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int64_t size = c->shape.size[FIRST_SPATIAL + i], reach = (w->size[i] - 1) * w->dilation[i] + 1;
        int64_t padding = 2 * w->padding[i], extra = size > 1 ? c->extra : 0;
        sizes[i] = c->convolution.transposed ? (size - 1) * w->stride[i] + reach - padding + extra
                                             : (size + padding + extra - reach) / w->stride[i] + 1;
    }
}

static lap_value images(lap_trial *trial, const lap_case *c, bool channels_last) {
    if (!channels_last) return lap_trial_input(trial, c->shape, values);
    const int64_t *s = c->shape.size;
    lap_value x = lap_trial_input(trial, LAP_SHAPE(s[0], s[2], s[3], s[4], s[1]), values);
    return lap_permute(&trial->graph, x, (int[]){0, 4, 1, 2, 3});
}

// As PyTorch stores them, or with the filters innermost, as the importer does.
static lap_value filters(lap_trial *trial, const lap_case *c, bool tuned) {
    const int32_t *k = c->convolution.window.size;
    int64_t channels = c->shape.size[1] / c->convolution.groups;
    lap_shape shape =
        tuned ? LAP_SHAPE(k[0], k[1], k[2], channels, c->n) : LAP_SHAPE(c->n, channels, k[0], k[1], k[2]);
    lap_value w =
        lap_trial_constant(trial, LAP_F32, shape, 3 / sqrtf((float)(channels * k[0] * k[1] * k[2])));
    return tuned ? lap_permute(&trial->graph, w, (int[]){4, 3, 0, 1, 2}) : w;
}

void lap_build_convolution(lap_trial *trial, const lap_case *c) {
    lap_graph *g = &trial->graph;
    int64_t sizes[LAP_SPATIAL_AXES];
    find_sizes(c, sizes);
    lap_value bias = lap_trial_constant(trial, LAP_F32, LAP_SHAPE(c->n), 1);
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        lap_value x = images(trial, c, channels_last);
        for (int tuned = 0; tuned < 2; tuned++)
            lap_output(g, lap_convolve(g, x, filters(trial, c, tuned), bias, c->convolution, sizes));
    }
}

void lap_build_convolution_endings(lap_trial *trial, const lap_case *c) {
    static const lap_function functions[] = {LAP_FN_HARDSWISH, LAP_FN_SILU, LAP_FN_GELU, LAP_FN_SIGMOID};
    lap_graph *g = &trial->graph;
    int64_t sizes[LAP_SPATIAL_AXES];
    find_sizes(c, sizes);
    lap_value x = images(trial, c, true), w = filters(trial, c, true), y[3 + LAP_COUNT(functions)];
    lap_value bias = lap_trial_constant(trial, LAP_F32, LAP_SHAPE(c->n), 1);
    for (size_t i = 0; i < LAP_COUNT(y); i++) y[i] = lap_convolve(g, x, w, bias, c->convolution, sizes);
    lap_output(g, lap_binary(g, LAP_FN_ADD, y[0], y[1]));
    lap_output(g, lap_clamp(g, lap_binary(g, LAP_FN_ADD, y[2], y[0]), 0, 1.5F));
    for (size_t i = 0; i < LAP_COUNT(functions); i++) lap_output(g, lap_unary(g, functions[i], y[3 + i]));
}

void lap_build_pool(lap_trial *trial, const lap_case *c) {
    static const lap_reduction reductions[] = {LAP_REDUCE_SUM, LAP_REDUCE_MAX, LAP_REDUCE_ARGMAX};
    lap_graph *g = &trial->graph;
    int64_t sizes[LAP_SPATIAL_AXES];
    find_sizes(c, sizes);
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        lap_value x = images(trial, c, channels_last);
        for (size_t i = 0; i < LAP_COUNT(reductions); i++)
            lap_output(g, lap_pool_windows(g, reductions[i], x, c->convolution.window, sizes));
    }
}
