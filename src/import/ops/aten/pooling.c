// Max and average pooling. An operator's variant is its number of spatial axes.
#include "base/arith.h"
#include "import/ops/aten/common.h"
#include "import/ops/aten/window.h"

enum { INPUT, SIZE, STRIDE, PADDING };

typedef struct pooling {
    int rank;
    lap_value image;
    lap_sliding sliding;
    int64_t sizes[LAP_SPATIAL_AXES];
} pooling;

static pooling read_pooling(lap_call *call, lap_value x, lap_shape dilation, bool ceil) {
    int axes = call->op->variant;
    pooling pool = {.rank = x.shape.rank, .image = lap_to_image(call, x, axes)};
    pool.sliding = lap_sliding_of(call, axes, lap_integers_arg(call, SIZE), lap_integers_arg(call, STRIDE),
                                  lap_integers_arg(call, PADDING), dilation);
    lap_count_windows(call, &pool.sliding, &pool.image, ceil, pool.sizes);
    return pool;
}

static lap_value reduce_windows(lap_call *call, const pooling *pool, lap_reduction reduction) {
    return lap_pool_windows(call->graph, reduction, pool->image, pool->sliding.window, pool->sizes);
}

static void give_image(lap_call *call, const pooling *pool, lap_value image) {
    lap_give_computed(call, lap_from_image(call, image, pool->sliding.axes, pool->rank));
}

// The maxima of small integers are exact in f32, which any device has.
static bool has_small_integers(lap_call *call) {
    lap_dtype dtype = lap_common_dtype(call, 0, 1);
    return (dtype == LAP_DTYPE_I32 || dtype == LAP_DTYPE_I64) &&
           lap_guard(call, lap_typed_arg(call, INPUT).value, -(1 << 24), 1 << 24);
}

static pooling give_maxima(lap_call *call) {
    enum { DILATION = PADDING + 1, CEIL };
    bool is_small = has_small_integers(call);
    lap_value x = is_small ? lap_floats_arg(call, INPUT) : lap_image_arg(call, INPUT);
    pooling pool = read_pooling(call, x, lap_integers_arg(call, DILATION), lap_integer_arg(call, CEIL, 0));
    lap_value maxima = reduce_windows(call, &pool, LAP_REDUCE_MAX);
    give_image(call, &pool, is_small ? lap_convert(call->graph, maxima, LAP_I32) : maxima);
    return pool;
}

static void max_pool(lap_call *call) {
    give_maxima(call);
}

static void max_pool_with_indices(lap_call *call) {
    pooling pool = give_maxima(call);
    give_image(call, &pool, reduce_windows(call, &pool, LAP_REDUCE_ARGMAX));
}

// How many taps each window has along a spatial axis. What overhangs the padding never counts.
static lap_value count_taps(lap_call *call, const pooling *pool, int axis, bool with_padding) {
    const lap_window *window = &pool->sliding.window;
    int64_t low = with_padding ? -window->padding[axis] : 0;
    int64_t high = pool->image.shape.size[2 + axis] + (with_padding ? pool->sliding.after[axis] : 0);
    lap_shape shape = LAP_SHAPE(pool->sizes[axis]);
    float *counts = lap_draft(call, LAP_F32, shape);
    for (int64_t i = 0; counts && i < shape.size[0]; i++) {
        int64_t first = i * window->stride[axis] - window->padding[axis];
        int64_t step = window->dilation[axis], skipped = (LAP_MAX(low - first, 0) + step - 1) / step;
        counts[i] = (float)(LAP_MIN((high - first + step - 1) / step, window->size[axis]) - skipped);
    }
    lap_value kept = lap_convert(call->graph, lap_keep(call, LAP_F32, shape, counts), pool->image.type);
    return lap_along_axis(call, kept, axis, LAP_SPATIAL_AXES);
}

// Beyond ATen, a dilation may follow the divisor.
static void avg_pool(lap_call *call) {
    enum { CEIL = PADDING + 1, COUNT_PADDING, DIVISOR, DILATION };
    lap_shape dilation = lap_integers_arg(call, DILATION);
    pooling pool = read_pooling(call, lap_image_arg(call, INPUT), dilation, lap_integer_arg(call, CEIL, 0));
    lap_value sums = reduce_windows(call, &pool, LAP_REDUCE_SUM);
    lap_value divisor = lap_number(call, sums.type, (double)lap_integer_arg(call, DIVISOR, 1));
    for (int axis = 0; !lap_has_arg(call, DIVISOR) && axis < LAP_SPATIAL_AXES; axis++)
        divisor = lap_binary(call->graph, LAP_FN_MUL, divisor,
                             count_taps(call, &pool, axis, lap_integer_arg(call, COUNT_PADDING, 1)));
    const int32_t *steps = pool.sliding.window.dilation;
    bool is_dense = steps[0] == 1 && steps[1] == 1 && steps[2] == 1;
    lap_value y = lap_binary(call->graph, LAP_FN_DIV, sums, divisor);
    give_image(call, &pool, is_dense ? lap_label(y, LAP_COMPOSITE_AVERAGE_POOL) : y);
}

const lap_operator lap_pooling_operators[] = {
    {"aten::avg_pool1d", avg_pool, 1},
    {"aten::avg_pool2d", avg_pool, 2},
    {"aten::avg_pool3d", avg_pool, 3},
    {"aten::max_pool2d", max_pool, 2},
    {"aten::max_pool2d_with_indices", max_pool_with_indices, 2},
    {"aten::max_pool3d_with_indices", max_pool_with_indices, 3},
    {0},
};
