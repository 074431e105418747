// Upsampling and adaptive pooling, as separable filters: they resize one axis at a time, and each output is a
// weighted sum of a span of inputs. An operator's variant is its number of spatial axes.
#include "import/ops/aten/resampling.h"

#include <math.h>

#include "base/arith.h"
#include "import/ops/aten/common.h"
#include "tensor/element.h"

enum { INPUT, SIZES };
enum { MAX_SIZE = 1 << 24 }; // f32 counts exactly up to here

typedef struct resizing {
    int64_t from, to;
    double ratio; // inputs for each output
    bool align_corners;
    lap_type type; // that PyTorch places its samples in; another would place them differently
} resizing;

// The inputs [first, end), whose weights fall by `slope` for each unit of distance from `center`, and sum
// to 1.
typedef struct span {
    int64_t first, end;
    double center, slope;
} span;

typedef span filter(const resizing *axis, int64_t output);

static double rounded(const resizing *axis, double x) {
    return axis->type == LAP_F64 ? x : (float)x;
}

static int64_t input_at(const resizing *axis, double position) {
    return (int64_t)fmin(fmax(rounded(axis, position), 0), (double)(axis->from - 1));
}

// The place among the inputs of an output's middle.
static double center_of(const resizing *axis, int64_t output) {
    return rounded(axis, rounded(axis, axis->ratio * rounded(axis, (double)output + 0.5)) - 0.5);
}

static span nearest(const resizing *axis, int64_t output) {
    int64_t first = input_at(axis, (double)output * axis->ratio);
    return (span){.first = first, .end = first + 1};
}

static span linear(const resizing *axis, int64_t output) {
    if (axis->from == axis->to) return (span){.first = output, .end = output + 1};
    double center =
        axis->align_corners ? rounded(axis, axis->ratio * (double)output) : center_of(axis, output);
    center = fmin(fmax(center, 0), (double)(axis->from - 1));
    return (span){(int64_t)center, input_at(axis, center + 1) + 1, center, 1};
}

static span antialiased(const resizing *axis, int64_t output) {
    if (axis->from == axis->to) return linear(axis, output);
    double reach = fmax(axis->ratio, 1), center = center_of(axis, output);
    return (span){input_at(axis, center - reach + 1), input_at(axis, center + reach) + 1, center, 1 / reach};
}

static span adaptive(const resizing *axis, int64_t output) {
    return (span){.first = output * axis->from / axis->to,
                  .end = ((output + 1) * axis->from + axis->to - 1) / axis->to};
}

// Both are [outputs, taps]. A short span repeats its last input, with no weight.
typedef struct taps {
    lap_value index, weight;
} taps;

static double weight_at(span inputs, int64_t at) {
    return at < inputs.end ? fmax(1 - fabs((double)at - inputs.center) * inputs.slope, 0) : 0;
}

// Fills `count` places from `first` on.
static void fill_taps(span inputs, int64_t first, int64_t count, int32_t *index, lap_type type,
                      void *weight) {
    double total = 0;
    for (int64_t at = inputs.first; at < inputs.end; at++) total += weight_at(inputs, at);
    for (int64_t i = first, at = inputs.first; i < first + count; i++, at++) {
        index[i] = (int32_t)LAP_MIN(at, inputs.end - 1);
        if (total > 0) lap_element_store(type, weight, i, (lap_scalar){.f = weight_at(inputs, at) / total});
    }
}

static taps find_taps(lap_call *call, const resizing *axis, filter *span_of) {
    if (!lap_expect(call, axis->from >= 1 && axis->from <= MAX_SIZE && axis->to >= 1 && axis->to <= MAX_SIZE,
                    "sizes from 1 to 16777216"))
        return (taps){0};
    int64_t count = 1;
    for (int64_t output = 0; output < axis->to; output++) {
        span inputs = span_of(axis, output);
        count = LAP_MAX(count, inputs.end - inputs.first);
    }
    lap_shape shape = LAP_SHAPE(axis->to, count);
    int32_t *index = lap_draft(call, LAP_I32, shape);
    void *weight = lap_draft(call, axis->type, shape);
    for (int64_t output = 0; index && weight && output < axis->to; output++)
        fill_taps(span_of(axis, output), output * count, count, index, axis->type, weight);
    return (taps){lap_keep(call, LAP_I32, shape, index), lap_keep(call, axis->type, shape, weight)};
}

// Replaces `axis` by two: the outputs, and the inputs of each.
static lap_value gather_taps(lap_call *call, lap_value x, int axis, lap_value index) {
    lap_shape shape = lap_add_axis(call, x, axis).shape;
    shape.size[axis] = index.shape.size[0];
    shape.size[axis + 1] = index.shape.size[1];
    return lap_reshape(call->graph, lap_select(call, x, axis, index), shape);
}

lap_value lap_apply_taps(lap_call *call, lap_value x, int axis, lap_value index, lap_value weight) {
    x = gather_taps(call, x, axis, index);
    if (index.shape.size[1] > 1) {
        for (int after = axis + 2; after < x.shape.rank; after++) weight = lap_add_axis(call, weight, 2);
        x = lap_reduce(call->graph, LAP_REDUCE_SUM, lap_binary(call->graph, LAP_FN_MUL, x, weight), axis + 1);
    }
    return lap_drop_axis(call, x, axis + 1);
}

static lap_value resize(lap_call *call, lap_value x, int axis, const resizing *sizes, filter *span_of) {
    taps found = find_taps(call, sizes, span_of);
    return lap_apply_taps(call, x, axis, found.index, found.weight);
}

// The composite whose samples along the axis are those of this filter, if any.
static lap_composite composite_of(const resizing *axis, filter *span_of) {
    if (axis->from == axis->to || axis->from == 1) return LAP_COMPOSITE_NEAREST; // one input for each output
    if (span_of == adaptive) return axis->from == 2 * axis->to ? LAP_COMPOSITE_BILINEAR : LAP_NO_COMPOSITE;
    if (axis->align_corners) return span_of == linear ? LAP_COMPOSITE_BILINEAR_ALIGNED : LAP_NO_COMPOSITE;
    // A scale factor need not be the ratio of the sizes, and antialiasing only matters when shrinking.
    if (axis->ratio != rounded(axis, (double)axis->from / (double)axis->to) ||
        (span_of == antialiased && axis->ratio > 1))
        return LAP_NO_COMPOSITE;
    return span_of == nearest ? LAP_COMPOSITE_NEAREST : LAP_COMPOSITE_BILINEAR;
}

// Labels a resized image, if its width and its height are the same composite's.
static lap_value labelled(lap_call *call, lap_value y, const lap_composite *by_axis) {
    int last = y.shape.rank - 1;
    bool alike = call->op->variant == 2 && last > 0 && by_axis[last] && by_axis[last] == by_axis[last - 1];
    return alike ? lap_label(y, by_axis[last]) : y;
}

// The first spatial axis of `x`, or -1 after a failure.
static int first_spatial_axis(lap_call *call, const lap_value *x, bool sized) {
    int axes = call->op->variant;
    lap_expect(call, x->shape.rank > axes && x->shape.rank <= axes + 2,
               "an input with channels and its spatial axes");
    return lap_expect(call, sized, "a size for each spatial axis") ? x->shape.rank - axes : -1;
}

// The scales are one list, or an argument each. 0 stands for none.
static double scale_arg(lap_call *call, size_t first, int axis) {
    const lap_arg *list = lap_arg_at(call, first);
    if (list->kind != LAP_ARG_LIST) return lap_real_arg(call, first + axis, 0);
    return (size_t)axis < list->count ? lap_as_real(call, &list->items[axis]) : 0;
}

static lap_value upsample(lap_call *call, lap_value x, filter *span_of, bool align_corners, size_t scales) {
    lap_shape sizes = lap_integers_arg(call, SIZES);
    int first = first_spatial_axis(call, &x, sizes.rank == 0 || sizes.rank == call->op->variant);
    lap_composite composites[LAP_MAX_RANK] = {0};
    for (int axis = x.shape.rank - 1; first >= 0 && axis >= first; axis--) {
        double scale = scale_arg(call, scales, axis - first);
        resizing resized = {x.shape.size[axis], sizes.size[axis - first], 0, align_corners,
                            span_of == nearest ? LAP_F32 : x.type};
        if (sizes.rank == 0) resized.to = (int64_t)fmin(fmax((double)resized.from * scale, 0), MAX_SIZE + 1);
        if (!align_corners)
            resized.ratio = scale > 0 ? 1 / scale : (double)resized.from / (double)LAP_MAX(resized.to, 1);
        else if (resized.to > 1)
            resized.ratio = (double)(resized.from - 1) / (double)(resized.to - 1);
        resized.ratio = rounded(&resized, resized.ratio);
        x = resize(call, x, axis, &resized, span_of);
        composites[axis] = composite_of(&resized, span_of);
    }
    return labelled(call, x, composites);
}

static void upsample_nearest(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, INPUT);
    lap_give(call, x.dtype, upsample(call, x.value, nearest, false, SIZES + 1));
}

static void interpolate(lap_call *call, filter *span_of) {
    enum { ALIGN_CORNERS = SIZES + 1, SCALES };
    lap_value y =
        upsample(call, lap_floats_arg(call, INPUT), span_of, lap_integer_arg(call, ALIGN_CORNERS, 0), SCALES);
    lap_give_computed(call,
                      lap_dtype_is_float(call->dtypes[0]) ? y : lap_unary(call->graph, LAP_FN_ROUND, y));
}

static void upsample_linear(lap_call *call) {
    interpolate(call, linear);
}

static void upsample_antialiased(lap_call *call) {
    interpolate(call, antialiased);
}

static void adaptive_avg_pool(lap_call *call) {
    lap_value x = lap_floats_arg(call, INPUT);
    lap_shape sizes = lap_integers_arg(call, SIZES);
    int first = first_spatial_axis(call, &x, sizes.rank == call->op->variant);
    lap_composite composites[LAP_MAX_RANK] = {0};
    for (int axis = x.shape.rank - 1; first >= 0 && axis >= first; axis--) {
        resizing resized = {.from = x.shape.size[axis], .to = sizes.size[axis - first], .type = x.type};
        if (resized.from == resized.to) continue;
        x = resize(call, x, axis, &resized, adaptive);
        composites[axis] = composite_of(&resized, adaptive);
    }
    lap_give_computed(call, labelled(call, x, composites));
}

// Going from the last axis to the first finds the first of equal maxima.
static void adaptive_max_pool(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value input = lap_typed_arg(call, INPUT);
    lap_value x = input.value;
    lap_shape sizes = lap_integers_arg(call, SIZES), shape = x.shape, plane = x.shape;
    int first = first_spatial_axis(call, &x, sizes.rank == call->op->variant);
    for (int axis = 0; axis < first; axis++) plane.size[axis] = 1;
    lap_value places = lap_range(call, (int64_t)lap_shape_elements(&plane));
    places = lap_expand(graph, lap_reshape(graph, places, plane), shape);
    for (int axis = shape.rank - 1; first >= 0 && axis >= first; axis--) {
        resizing resized = {.from = shape.size[axis], .to = sizes.size[axis - first]};
        lap_value index = find_taps(call, &resized, adaptive).index;
        x = gather_taps(call, x, axis, index);
        places = gather_taps(call, places, axis, index);
        lap_value best = lap_reduce(graph, LAP_REDUCE_ARGMAX, x, axis + 1);
        x = lap_drop_axis(call, lap_reduce(graph, LAP_REDUCE_MAX, x, axis + 1), axis + 1);
        places = lap_drop_axis(call, lap_gather(graph, places, axis + 1, best), axis + 1);
    }
    lap_give(call, input.dtype, x);
    lap_give(call, LAP_DTYPE_I64, places);
}

const lap_operator lap_resampling_operators[] = {
    {"aten::_adaptive_avg_pool2d", adaptive_avg_pool, 2},
    {"aten::_adaptive_avg_pool3d", adaptive_avg_pool, 3},
    {"aten::_upsample_bilinear2d_aa", upsample_antialiased, 2},
    {"aten::adaptive_avg_pool1d", adaptive_avg_pool, 1},
    {"aten::adaptive_max_pool2d", adaptive_max_pool, 2},
    {"aten::adaptive_max_pool3d", adaptive_max_pool, 3},
    {"aten::upsample_bilinear2d", upsample_linear, 2},
    {"aten::upsample_nearest2d", upsample_nearest, 2},
    {0},
};
