// Resize, as a separable filter, and GridSample.
#include <math.h>

#include "base/arith.h"
#include "import/onnx/node.h"
#include "import/ops/aten/resampling.h"

enum { NEAREST, LINEAR, CUBIC };
enum {
    HALF_PIXEL,
    PYTORCH_HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    ALIGN_CORNERS,
    ASYMMETRIC,
    CROP,
    HALF_PIXEL_FOR_NEAREST
};
enum { PREFER_FLOOR, PREFER_CEILING, FLOOR, CEILING };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };
enum { MAX_SIZE = 1 << 24 };

typedef struct filter {
    int mode, mapping, rounding;
    double cubic_a;
    bool antialiases, excludes_outside;
} filter;

typedef struct resizing {
    int64_t from, to;
    double scale;
    double start, end; // of what is cropped, as parts of the axis
} resizing;

// Where among the inputs an output lies.
static double place_of(const filter *f, const resizing *r, int64_t output) {
    double x = (double)output, from = (double)r->from, to = (double)r->to, exact = r->scale * from;
    switch (f->mapping) {
    case PYTORCH_HALF_PIXEL: return to > 1 ? (x + 0.5) / r->scale - 0.5 : 0;
    case HALF_PIXEL_SYMMETRIC: return from / 2 * (1 - to / exact) + (x + 0.5) / r->scale - 0.5;
    case ALIGN_CORNERS: return to > 1 ? x * (from - 1) / (to - 1) : 0;
    case ASYMMETRIC: return x / r->scale;
    case CROP:
        return (from - 1) *
               (to > 1 ? r->start + x * (r->end - r->start) / (to - 1) : (r->start + r->end) / 2);
    case HALF_PIXEL_FOR_NEAREST: return (x + 0.5) / r->scale;
    default: return (x + 0.5) / r->scale - 0.5;
    }
}

static double nearest_to(const filter *f, double place) {
    place = (float)place; // or a place that is meant to be whole, or halfway, could fall on the wrong side
    switch (f->rounding) {
    case PREFER_CEILING: return floor(place + 0.5);
    case FLOOR: return floor(place);
    case CEILING: return ceil(place);
    default: return ceil(place - 0.5);
    }
}

static double weight_at(const filter *f, double distance) {
    double d = fabs(distance), a = f->cubic_a;
    if (f->mode != CUBIC) return f->mode == NEAREST ? 1 : fmax(1 - d, 0);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

// Antialiasing stretches the filter over all the inputs that an output replaces.
static double stretch_of(const filter *f, const resizing *r) {
    return f->antialiases && r->scale < 1 ? 1 / r->scale : 1;
}

static void fill_taps(const filter *f, const resizing *r, double place, int64_t count, int32_t *index,
                      float *weight) {
    double last = (double)r->from - 1, total = 0;
    double first = f->mode == NEAREST ? nearest_to(f, place) : floor(place) + 1 - (double)count / 2;
    for (int64_t i = 0; i < count; i++) {
        double at = first + (double)i;
        bool counts = !f->excludes_outside || f->mode == NEAREST || (at >= 0 && at <= last);
        index[i] = (int32_t)fmin(fmax(at, 0), last);
        total += weight[i] = counts ? (float)weight_at(f, (at - place) / stretch_of(f, r)) : 0;
    }
    for (int64_t i = 0; total != 0 && i < count; i++) weight[i] = (float)(weight[i] / total);
}

// Which composite, if any, samples the axis at these places.
static lap_composite composite_of(const filter *f, const resizing *r, const int32_t *index, int64_t taps) {
    if (f->mapping == CROP) return LAP_NO_COMPOSITE;
    if (f->mode == NEAREST) {
        for (int64_t i = 0; i < r->to; i++)
            if (index[i] != i * r->from / r->to) return LAP_NO_COMPOSITE;
        return LAP_COMPOSITE_NEAREST;
    }
    if (taps != 2 || r->to == 1) return LAP_NO_COMPOSITE;
    if (f->mapping == ALIGN_CORNERS) return LAP_COMPOSITE_BILINEAR_ALIGNED;
    bool is_exact = r->scale == (double)r->to / (double)r->from;
    return f->mapping <= HALF_PIXEL_SYMMETRIC && is_exact ? LAP_COMPOSITE_BILINEAR : LAP_NO_COMPOSITE;
}

// What a crop takes from outside the input is a number.
static lap_value extrapolated(lap_call *call, lap_value y, int axis, const filter *f, const resizing *r) {
    int32_t *inside = lap_draft(call, LAP_I32, LAP_SHAPE(r->to));
    for (int64_t i = 0; inside && i < r->to; i++)
        inside[i] = place_of(f, r, i) >= 0 && place_of(f, r, i) <= (double)r->from - 1;
    lap_value mask =
        lap_along_axis(call, lap_keep(call, LAP_I32, LAP_SHAPE(r->to), inside), axis, y.shape.rank);
    const lap_onnx_value *codes = &lap_onnx_call_of(call)->codes;
    double number = lap_onnx_real(call, "extrapolation_value", 0);
    if (codes->scale) number = (number - codes->zero_point) * codes->scale;
    return lap_where(call->graph, mask, y, lap_number(call, y.type, number));
}

static lap_value resize_axis(lap_call *call, lap_value x, int axis, const filter *f, const resizing *r,
                             lap_composite *composite) {
    if (!lap_expect(call,
                    r->from >= 1 && r->from <= MAX_SIZE && r->to >= 1 && r->to <= MAX_SIZE &&
                        r->scale * MAX_SIZE >= 1,
                    "sizes from 1 to 16777216"))
        return x;
    int64_t taps = f->mode == NEAREST ? 1 : 2 * (int64_t)ceil(f->mode * stretch_of(f, r));
    lap_shape shape = LAP_SHAPE(r->to, taps);
    if (!lap_spend(call->importer, (uint64_t)(r->to * taps))) return x;
    int32_t *index = lap_draft(call, LAP_I32, shape);
    float *weight = lap_draft(call, LAP_F32, shape);
    if (!index || !weight) return x;
    for (int64_t i = 0; i < r->to; i++)
        fill_taps(f, r, place_of(f, r, i), taps, index + i * taps, weight + i * taps);
    *composite = composite_of(f, r, index, taps);
    lap_value weights = lap_keep(call, LAP_F32, shape, weight);
    x = lap_apply_taps(call, x, axis, lap_keep(call, LAP_I32, shape, index),
                       taps > 1 ? lap_convert(call->graph, weights, x.type) : weights);
    return f->mapping == CROP ? extrapolated(call, x, axis, f, r) : x;
}

static int64_t whole_size(double size) {
    return (int64_t)fmin(fmax(size, 0), MAX_SIZE + 1);
}

// One scale for all the axes, by which none outgrows its size, or none falls short of it.
static void keep_aspect_ratio(int policy, resizing *const *axes, int count) {
    double scale = axes[0]->scale;
    for (int i = 1; i < count; i++) scale = (policy == NOT_LARGER ? fmin : fmax)(scale, axes[i]->scale);
    for (int i = 0; i < count; i++) {
        axes[i]->scale = scale;
        axes[i]->to = whole_size(scale * (double)axes[i]->from + 0.5);
    }
}

// (x, region?, scales?, sizes?), or before opset 11 (x, scales)
static void read_sizes(lap_call *call, const lap_shape *shape, const filter *f, resizing *by_axis) {
    bool is_old = lap_onnx_opset(call) < 11;
    size_t scale_count, region_count = 0;
    const float *scales = lap_onnx_reals(call, "scales", is_old ? 1 : 2, &scale_count);
    const float *region = f->mapping == CROP ? lap_onnx_reals(call, NULL, 1, &region_count) : NULL;
    lap_shape sizes = lap_onnx_shape(call, NULL, 3), axes = lap_onnx_shape(call, "axes", LAP_NO_INPUT);
    int count = axes.rank ? axes.rank : shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        by_axis[axis] = (resizing){shape->size[axis], shape->size[axis], 1, 0, 1};
    if (!lap_expect(call,
                    count && (sizes.rank ? sizes.rank == count : scale_count == (size_t)count) &&
                        (!region_count || region_count == 2 * (size_t)count),
                    "a scale or a size for each axis"))
        return;
    resizing *named[LAP_MAX_RANK];
    for (int i = 0; i < count; i++) {
        resizing *r = named[i] = &by_axis[axes.rank ? lap_axis(call, axes.size[i], shape->rank) : i];
        if (region_count) r->start = region[i], r->end = region[count + i];
        r->to = sizes.rank ? sizes.size[i] : whole_size((float)r->from * scales[i]);
        r->scale = sizes.rank ? (double)r->to / (double)LAP_MAX(r->from, 1) : scales[i];
    }
    int policy = lap_onnx_choice(call, "keep_aspect_ratio_policy");
    if (sizes.rank && count > 0 && policy != STRETCH) keep_aspect_ratio(policy, named, count);
}

static void resize(lap_call *call) {
    bool is_old = lap_onnx_opset(call) < 11;
    filter f = {lap_onnx_choice(call, "mode"),
                is_old ? ASYMMETRIC : lap_onnx_choice(call, "coordinate_transformation_mode"),
                is_old ? FLOOR : lap_onnx_choice(call, "nearest_mode"),
                lap_onnx_real(call, "cubic_coeff_a", -0.75),
                lap_onnx_integer(call, "antialias", 0),
                lap_onnx_integer(call, "exclude_outside", 0)};
    lap_value x = f.mode == NEAREST ? lap_typed_arg(call, 0).value : lap_floats_arg(call, 0);
    resizing by_axis[LAP_MAX_RANK] = {0};
    lap_composite composites[LAP_MAX_RANK] = {0};
    int rank = x.shape.rank, resized = 0;
    read_sizes(call, &x.shape, &f, by_axis);
    for (int axis = rank - 1; axis >= 0; axis--) {
        const resizing *r = &by_axis[axis];
        if (r->from == r->to && (r->scale == 1 || !r->from) && r->start == 0 && r->end == 1) continue;
        filter own = f;
        if (is_old && r->scale < 1) own.rounding = CEILING;
        x = resize_axis(call, x, axis, &own, r, &composites[axis]);
        resized++;
    }
    if (rank == 4 && resized == 2 && composites[2] == composites[3]) lap_label(x, composites[3]);
    if (f.mode == NEAREST)
        lap_onnx_give_moved(call, x);
    else
        lap_onnx_give_computed(
            call, lap_dtype_is_float(call->dtypes[0]) ? x : lap_unary(call->graph, LAP_FN_ROUND, x));
}

// The row lists the modes in ATen's order, and then again by their later names.
static void grid_sample(lap_call *call) {
    enum { MODES = 3 };
    int mode = lap_onnx_choice(call, "mode");
    lap_onnx_give(call,
                  LAP_SHARED(call, "aten::grid_sampler_2d", lap_onnx_input(call, 0), lap_onnx_input(call, 1),
                             lap_arg_integer(mode < MODES ? mode : 2 * (mode - MODES)),
                             lap_arg_integer(lap_onnx_choice(call, "padding_mode")),
                             lap_arg_integer(lap_onnx_integer(call, "align_corners", 0))));
}

const lap_onnx_operator lap_onnx_resize_operators[] = {
    {"GridSample", grid_sample,
     .attributes =
         "align_corners mode=bilinear|nearest|bicubic|linear|cubic padding_mode=zeros|border|reflection"},
    {"Resize", resize,
     "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
     "coordinate_transformation_mode=half_pixel|pytorch_half_pixel|half_pixel_symmetric|align_corners|"
     "asymmetric|"
     "tf_crop_and_resize|tf_half_pixel_for_nn keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
     .moves_codes = true},
    {"Upsample", resize, .attributes = "mode=nearest|linear scales"},
    {0},
};
