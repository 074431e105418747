// Convolution and pooling.
#include "import/onnx/ops/windows.h"

#include <string.h>

#include "base/arith.h"
#include "import/onnx/node.h"
#include "import/ops/aten/window.h"

enum { INPUT, WEIGHT, BIAS };
enum { NOT_SET, VALID, SAME_UPPER, SAME_LOWER };
enum { MAX_SETTING = 1 << 24 };

// Each has an integer for every spatial axis.
typedef struct window {
    lap_shape input, size, stride, dilation, before, after;
    int auto_pad;
} window;

static lap_shape filled(int axes, int64_t value) {
    lap_shape list = {.rank = axes};
    for (int i = 0; i < axes; i++) list.size[i] = value;
    return list;
}

static lap_shape checked(lap_call *call, lap_shape list, int axes) {
    bool valid = list.rank == axes;
    for (int i = 0; i < list.rank; i++) valid &= list.size[i] >= 0 && list.size[i] <= MAX_SETTING;
    return lap_expect(call, valid, "a size or setting for each spatial axis, from 0 to 16777216")
               ? list
               : filled(axes, 1);
}

static lap_shape setting(lap_call *call, const char *name, int axes, int64_t fallback) {
    lap_shape list = lap_onnx_shape(call, name, LAP_NO_INPUT);
    return list.rank ? checked(call, list, axes) : filled(axes, fallback);
}

static int64_t reach(const window *w, int axis) {
    return w->dilation.size[axis] * (w->size.size[axis] - 1) + 1;
}

static bool is_same(const window *w) {
    return w->auto_pad == SAME_UPPER || w->auto_pad == SAME_LOWER;
}

// Half of the total goes before the axis, rounded down for SAME_UPPER and otherwise up.
static void share_padding(window *w, int axis, int64_t total) {
    w->before.size[axis] = LAP_MAX(w->auto_pad == SAME_UPPER ? total / 2 : total - total / 2, 0);
    w->after.size[axis] = total - w->before.size[axis];
}

// With the padding that the node spells out.
static window read_window(lap_call *call, bool has_weight) {
    lap_shape input = lap_without_axes(lap_onnx_input_shape(call, INPUT), 3);
    int axes =
        lap_expect(call, input.rank >= 1 && input.rank <= LAP_SPATIAL_AXES, "one to three spatial axes")
            ? input.rank
            : 1;
    lap_shape size = has_weight ? lap_without_axes(lap_onnx_input_shape(call, WEIGHT), 3)
                                : lap_onnx_shape(call, "kernel_shape", LAP_NO_INPUT);
    window w = {
        checked(call, input, axes),          checked(call, size, axes), setting(call, "strides", axes, 1),
        setting(call, "dilations", axes, 1), filled(axes, 0),           filled(axes, 0),
        lap_onnx_choice(call, "auto_pad")};
    if (is_same(&w) || w.auto_pad == VALID) return w;
    lap_shape pads = setting(call, "pads", 2 * axes, 0);
    for (int i = 0; i < axes; i++) w.before.size[i] = pads.size[i], w.after.size[i] = pads.size[axes + i];
    return w;
}

// SAME padding gives an output for each stride of the input.
static window padded_window(lap_call *call, bool has_weight) {
    window w = read_window(call, has_weight);
    for (int i = 0; is_same(&w) && i < w.input.rank; i++) {
        int64_t stride = LAP_MAX(w.stride.size[i], 1), size = w.input.size[i];
        share_padding(&w, i, LAP_MAX((size - 1) / stride * stride + reach(&w, i) - size, 0));
    }
    return w;
}

// As the shared lowerings take it, with `filler` for the axes that it has too few.
static lap_shape widened(lap_shape list, int axes, int64_t filler) {
    lap_shape wide = filled(axes, filler);
    memcpy(wide.size + axes - list.rank, list.size, list.rank * sizeof *list.size);
    return wide;
}

static lap_arg padding_of(lap_call *call, const window *w, int axes) {
    lap_shape list = widened(w->after, 2 * axes, 0);
    memcpy(list.size + axes - w->before.rank, w->before.size, w->before.rank * sizeof *list.size);
    return lap_arg_integers(call, list);
}

static void give_convolved(lap_call *call, const window *w, bool transposed, lap_shape extra) {
    lap_onnx_give(call, LAP_SHARED(call, "aten::convolution", lap_onnx_input(call, INPUT),
                                   lap_onnx_input(call, WEIGHT), lap_onnx_input(call, BIAS),
                                   lap_arg_integers(call, w->stride), padding_of(call, w, w->input.rank),
                                   lap_arg_integers(call, w->dilation), lap_arg_integer(transposed),
                                   lap_arg_integers(call, extra),
                                   lap_arg_integer(lap_onnx_integer(call, "group", 1))));
}

static void convolution(lap_call *call) {
    window w = padded_window(call, true);
    give_convolved(call, &w, false, (lap_shape){0});
}

// Its padding crops the result. A result that is to be larger gets the rest at its end.
static void transposed_convolution(lap_call *call) {
    window w = read_window(call, true);
    int axes = w.input.rank;
    lap_shape extra = setting(call, "output_padding", axes, 0),
              wanted = lap_onnx_shape(call, "output_shape", LAP_NO_INPUT);
    if (wanted.rank)
        wanted = checked(call, wanted.rank == axes + 2 ? lap_without_axes(wanted, 3) : wanted, axes);
    for (int i = 0; (wanted.rank || is_same(&w)) && i < axes; i++) {
        int64_t whole = (w.input.size[i] - 1) * w.stride.size[i] + reach(&w, i) + extra.size[i];
        int64_t total = whole - (wanted.rank ? wanted.size[i] : w.input.size[i] * w.stride.size[i]);
        share_padding(&w, i, LAP_MAX(total, 0));
        if (wanted.rank) extra.size[i] -= LAP_MIN(total, 0);
    }
    give_convolved(call, &w, true, extra);
}

// One pool of three axes serves all ranks.
static lap_arg as_volume(lap_call *call, lap_value x, const window *w) {
    return lap_arg_computed(lap_to_image(call, x, w->input.rank));
}

static lap_value from_volume(lap_call *call, const lap_arg *y, const window *w) {
    return lap_from_image(call, lap_as_typed(call, y).value, w->input.rank, w->input.rank + 2);
}

static lap_arg for_volume(lap_call *call, lap_shape list) {
    return lap_arg_integers(call, widened(list, LAP_SPATIAL_AXES, 1));
}

// Padding that is chosen automatically decides the number of windows by itself.
static lap_arg rounds_up(lap_call *call, const window *w) {
    return lap_arg_integer(lap_onnx_integer(call, "ceil_mode", 0) && !is_same(w) && w->auto_pad != VALID);
}

// ONNX counts an index through the whole input, and with storage_order, a plane's first axis fastest.
static lap_value whole_indices(lap_call *call, lap_value in_plane, const window *w) {
    lap_graph *g = call->graph;
    const int64_t *size = in_plane.shape.size;
    int64_t plane = (int64_t)lap_shape_elements(&w->input);
    if (!lap_expect(call, (double)plane * (double)size[0] * (double)size[1] <= INT32_MAX,
                    "indices that fit 32 bits"))
        return in_plane;
    if (lap_onnx_integer(call, "storage_order", 0)) {
        lap_value rest = in_plane;
        in_plane = lap_integer(call, 0);
        for (int axis = w->input.rank - 1; axis >= 0; axis--) {
            double length = (double)w->input.size[axis];
            in_plane = lap_binary(g, LAP_FN_ADD, lap_with_number(call, LAP_FN_MUL, in_plane, length),
                                  lap_with_number(call, LAP_FN_REMAINDER, rest, length));
            rest = lap_with_number(call, LAP_FN_DIV, rest, length);
        }
    }
    lap_shape planes = filled(w->input.rank + 2, 1);
    planes.size[0] = size[0], planes.size[1] = size[1];
    lap_value first = lap_reshape(g, lap_range(call, (int64_t)lap_shape_elements(&planes)), planes);
    return lap_binary(g, LAP_FN_ADD, in_plane, lap_with_number(call, LAP_FN_MUL, first, (double)plane));
}

static void max_pool(lap_call *call) {
    window w = padded_window(call, false);
    lap_call pooled =
        lap_onnx_shared(call, "aten::max_pool3d_with_indices", lap_layer_dtype(call), LAP_DTYPE_I64,
                        LAP_ARGS(as_volume(call, lap_floats_arg(call, INPUT), &w), for_volume(call, w.size),
                                 for_volume(call, w.stride), padding_of(call, &w, LAP_SPATIAL_AXES),
                                 for_volume(call, w.dilation), rounds_up(call, &w)));
    lap_onnx_give_computed(call, from_volume(call, &pooled.results[0], &w));
    lap_onnx_set_type(call, LAP_ONNX_INT64);
    if (lap_onnx_wants(call, 1))
        lap_onnx_give_moved(call, whole_indices(call, from_volume(call, &pooled.results[1], &w), &w));
}

// Without a divisor, the mean of each window.
static lap_value sum_windows(lap_call *call, lap_value x, lap_arg divisor) {
    window w = padded_window(call, false);
    lap_arg y = LAP_SHARED_AS(call, lap_layer_dtype(call), "aten::avg_pool3d", as_volume(call, x, &w),
                              for_volume(call, w.size), for_volume(call, w.stride),
                              padding_of(call, &w, LAP_SPATIAL_AXES), rounds_up(call, &w),
                              lap_arg_integer(lap_onnx_integer(call, "count_include_pad", 0)), divisor,
                              for_volume(call, w.dilation));
    return from_volume(call, &y, &w);
}

static void average_pool(lap_call *call) {
    lap_onnx_give_computed(call, sum_windows(call, lap_floats_arg(call, INPUT), (lap_arg){0}));
}

static void lp_pool(lap_call *call) {
    double p = (double)lap_onnx_integer(call, "p", 2);
    lap_value powers =
        lap_with_number(call, LAP_FN_POW, lap_unary(call->graph, LAP_FN_ABS, lap_floats_arg(call, INPUT)), p);
    lap_onnx_give_computed(
        call, lap_with_number(call, LAP_FN_POW, sum_windows(call, powers, lap_arg_integer(1)), 1 / p));
}

const lap_onnx_operator lap_onnx_window_operators[] = {
    {"AveragePool", average_pool, .attributes = LAP_ONNX_WINDOW " ceil_mode count_include_pad"},
    {"Conv", convolution, .attributes = LAP_ONNX_WINDOW " group"},
    {"ConvTranspose", transposed_convolution,
     .attributes = LAP_ONNX_WINDOW " group output_padding output_shape"},
    {"LpPool", lp_pool, .attributes = LAP_ONNX_WINDOW " ceil_mode p"},
    {"MaxPool", max_pool, LAP_ONNX_WINDOW " ceil_mode storage_order", .moves_codes = true},
    {0},
};
