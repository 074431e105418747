// The graphs of the cases of the primitives other than maps.
#include <math.h>

#include "base/arith.h"
#include "verify/conformance/builders.h"

enum { FIRST_SPATIAL = 2, STRAY_INDICES = 3 };

// Values as the case's flags ask. They lean upward, so that no sum is mere rounding.
static float values(lap_fixture *fixture, size_t index) {
    static const float specials[] = {NAN, INFINITY, -INFINITY, -INFINITY};
    unsigned flags = fixture->settings.flags;
    float x = lap_uniform(fixture, index), chance = fabsf(lap_uniform(fixture, index));
    size_t pick =
        (size_t)(chance * 4 * (float)LAP_MAX(fixture->settings.shape.size[fixture->settings.axis], 3));
    if (flags & LAP_CASE_SPECIAL && pick < LAP_COUNT(specials)) return specials[pick]; // about one a line
    if (flags & LAP_CASE_TIES) return roundf(3 * x + 0.5F);
    if (flags & LAP_CASE_INTEGERS) return 2e9F * x;
    return (flags & LAP_CASE_LARGE ? 200 : 1) * (x + 0.5F);
}

// Long products of these stay in range, and those of odd integers do not become 0.
static float factors(lap_fixture *fixture, size_t index) {
    float x = lap_uniform(fixture, index);
    return fixture->settings.flags & LAP_CASE_INTEGERS ? 2 * roundf(9 * x) + 1 : copysignf(1, x) + x / 256;
}

// With repeats, and some outside the line at both ends.
static float indices(lap_fixture *fixture, size_t index) {
    float half = (float)fixture->settings.shape.size[fixture->settings.axis] / 2,
          x = lap_uniform(fixture, index);
    return index % 17 == 5 ? 2e9F * x : half + (half + STRAY_INDICES) * x;
}

static lap_value operand(lap_fixture *fixture, lap_shape shape, lap_source *source) {
    return lap_fixture_view(fixture, fixture->settings.flags & LAP_CASE_INTEGERS ? LAP_I32 : LAP_F32, shape,
                            source);
}

void lap_build_reduce(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    lap_value x = operand(fixture, c->shape, values);
    lap_output(g, lap_reduce(g, LAP_REDUCE_SUM, x, c->axis));
    lap_output(g, lap_reduce(g, LAP_REDUCE_PRODUCT, operand(fixture, c->shape, factors), c->axis));
    for (int pick = LAP_REDUCE_MAX; pick <= LAP_REDUCE_ARGMIN && c->shape.size[c->axis] > 0; pick++)
        lap_output(g, lap_reduce(g, (lap_reduction)pick, x, c->axis));
}

void lap_build_scan(lap_fixture *fixture, const lap_case *c) {
    lap_output(&fixture->graph, lap_scan(&fixture->graph, operand(fixture, c->shape, values), c->axis));
}

void lap_build_softmax(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    lap_value x = operand(fixture, c->shape, values);
    lap_output(g, lap_softmax(g, x, c->axis, LAP_SOFTMAX_PLAIN));
    lap_output(g, lap_softmax(g, x, c->axis, LAP_SOFTMAX_LOG));
    lap_output(g, lap_softmax(g, x, c->axis, LAP_SOFTMAX_SAFE));
    lap_output(g, lap_softmax(g, lap_affine(g, x, 0, -INFINITY), c->axis, LAP_SOFTMAX_SAFE));
}

void lap_build_argsort(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    lap_value x = operand(fixture, c->shape, values);
    lap_output(g, lap_argsort(g, x, c->axis, false));
    lap_output(g, lap_argsort(g, x, c->axis, true));
}

// Lines of n indices.
static lap_value index_lines(lap_fixture *fixture, const lap_case *c) {
    lap_shape shape = c->shape;
    for (int axis = 0; c->flags & LAP_CASE_BROADCAST && axis < shape.rank; axis++) shape.size[axis] = 1;
    shape.size[c->axis] = c->n;
    return lap_fixture_view(fixture, LAP_I32, shape, indices);
}

void lap_build_gather(lap_fixture *fixture, const lap_case *c) {
    lap_value x = operand(fixture, c->shape, values);
    lap_output(&fixture->graph, lap_gather(&fixture->graph, x, c->axis, index_lines(fixture, c)));
}

// The values are gathered by the same index, so those that meet are equal, and it does not matter which wins.
void lap_build_scatter(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    lap_value index = index_lines(fixture, c),
              x = lap_gather(g, operand(fixture, c->shape, values), c->axis, index);
    for (int accumulate = 0; accumulate < 2; accumulate++) {
        lap_value target = operand(fixture, c->shape, values);
        lap_scatter(g, target, c->axis, index, x, accumulate);
        lap_output(g, target);
    }
}

void lap_build_matmul(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    int last = c->shape.rank - 1, k_axis = c->flags & LAP_CASE_TRANSPOSED ? last : last - 1;
    lap_shape second = c->shape;
    if (c->flags & LAP_CASE_BROADCAST) second.size[0] = 1;
    second.size[last] = second.size[last - 1] = c->n;
    second.size[k_axis] = c->shape.size[last];
    lap_value a = lap_fixture_input(fixture, c->shape, values),
              b = lap_fixture_input(fixture, second, lap_uniform);
    lap_output(g, lap_matmul(g, a, lap_transpose(g, b, k_axis, last - 1)));
}

void lap_case_sizes(const lap_case *c, int64_t sizes[LAP_SPATIAL_AXES]) {
    const lap_window *w = &c->convolution.window;
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int64_t size = c->shape.size[FIRST_SPATIAL + i], span = (w->size[i] - 1) * w->dilation[i] + 1;
        int64_t padding = 2 * w->padding[i], extra = size > 1 ? c->extra : 0;
        sizes[i] = c->convolution.transposed ? (size - 1) * w->stride[i] + span - padding + extra
                                             : (size + padding + extra - span) / w->stride[i] + 1;
    }
}

lap_value lap_case_images(lap_fixture *fixture, const lap_case *c, bool channels_last, lap_source *source) {
    if (!channels_last) return lap_fixture_input(fixture, c->shape, source);
    const int64_t *s = c->shape.size;
    lap_value x = lap_fixture_input(fixture, LAP_SHAPE(s[0], s[2], s[3], s[4], s[1]), source);
    return lap_permute(&fixture->graph, x, (int[]){0, 4, 1, 2, 3});
}

// As PyTorch stores them, or with the filters innermost, as the importer does.
static lap_value filters(lap_fixture *fixture, const lap_case *c, bool tuned) {
    const int32_t *k = c->convolution.window.size;
    int64_t channels = c->shape.size[1] / c->convolution.groups;
    lap_shape shape =
        tuned ? LAP_SHAPE(k[0], k[1], k[2], channels, c->n) : LAP_SHAPE(c->n, channels, k[0], k[1], k[2]);
    lap_value w =
        lap_fixture_constant(fixture, LAP_F32, shape, 3 / sqrtf((float)(channels * k[0] * k[1] * k[2])));
    return tuned ? lap_permute(&fixture->graph, w, (int[]){4, 3, 0, 1, 2}) : w;
}

void lap_build_convolution(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    int64_t sizes[LAP_SPATIAL_AXES];
    lap_case_sizes(c, sizes);
    lap_value bias = lap_fixture_constant(fixture, LAP_F32, LAP_SHAPE(c->n), 1);
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        lap_value x = lap_case_images(fixture, c, channels_last, values);
        for (int tuned = 0; tuned < 2; tuned++)
            lap_output(g, lap_convolve(g, x, filters(fixture, c, tuned), bias, c->convolution, sizes));
    }
}

void lap_build_convolution_epilogues(lap_fixture *fixture, const lap_case *c) {
    static const lap_function functions[] = {LAP_FN_HARDSWISH, LAP_FN_SILU, LAP_FN_GELU, LAP_FN_SIGMOID};
    lap_graph *g = &fixture->graph;
    int64_t sizes[LAP_SPATIAL_AXES];
    lap_case_sizes(c, sizes);
    lap_value x = lap_case_images(fixture, c, true, values), w = filters(fixture, c, true),
              y[3 + LAP_COUNT(functions)];
    lap_value bias = lap_fixture_constant(fixture, LAP_F32, LAP_SHAPE(c->n), 1);
    for (size_t i = 0; i < LAP_COUNT(y); i++) y[i] = lap_convolve(g, x, w, bias, c->convolution, sizes);
    lap_output(g, lap_binary(g, LAP_FN_ADD, y[0], y[1]));
    lap_output(g, lap_clamp(g, lap_binary(g, LAP_FN_ADD, y[2], y[0]), 0, 1.5F));
    for (size_t i = 0; i < LAP_COUNT(functions); i++) lap_output(g, lap_unary(g, functions[i], y[3 + i]));
}

// A 1x1 convolution, clamped or activated, and then the case's depthwise one.
void lap_build_expansion(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    lap_case first = *c, second = *c;
    first.convolution = (lap_convolution){{{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {1, 1, 1}}, 1, false, -0.5F, 2};
    second.shape.size[1] = c->n;
    int64_t sizes[LAP_SPATIAL_AXES];
    lap_case_sizes(c, sizes);
    lap_value bias = lap_fixture_constant(fixture, LAP_F32, LAP_SHAPE(c->n), 1);
    lap_value x = lap_case_images(fixture, c, !c->extra, values);
    x = lap_convolve(g, x, filters(fixture, &first, true), bias, first.convolution,
                     c->shape.size + FIRST_SPATIAL);
    if (c->extra) x = lap_unary(g, LAP_FN_HARDSWISH, x);
    lap_output(g, lap_convolve(g, x, filters(fixture, &second, true), bias, c->convolution, sizes));
}

void lap_build_pool(lap_fixture *fixture, const lap_case *c) {
    static const lap_reduction reductions[] = {LAP_REDUCE_SUM, LAP_REDUCE_MAX, LAP_REDUCE_ARGMAX};
    lap_graph *g = &fixture->graph;
    int64_t sizes[LAP_SPATIAL_AXES];
    lap_case_sizes(c, sizes);
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        lap_value x = lap_case_images(fixture, c, channels_last, values);
        for (size_t i = 0; i < LAP_COUNT(reductions); i++)
            lap_output(g, lap_pool_windows(g, reductions[i], x, c->convolution.window, sizes));
    }
}
