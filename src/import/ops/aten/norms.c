// Batch, layer, group and RMS norms.
#include <float.h>

#include "import/core/dtype.h"
#include "import/ops/aten/common.h"
#include "import/ops/aten/convolution.h"

// The statistics of each row of [rows, n]. All but `centered` are [rows, 1].
typedef struct moments {
    lap_value mean, centered, inverse_deviation;
} moments;

static lap_value mean_of_rows(lap_call *call, lap_value x) {
    return lap_divided(call, lap_reduce(call->graph, LAP_REDUCE_SUM, x, 1), (double)x.shape.size[1]);
}

static lap_value inverse_root(lap_call *call, lap_value variance, double epsilon) {
    return lap_unary(call->graph, LAP_FN_RSQRT, lap_scaled(call, variance, 1, epsilon));
}

static moments find_moments(lap_call *call, lap_value x, double epsilon) {
    lap_graph *graph = call->graph;
    moments found = {.mean = mean_of_rows(call, x)};
    found.centered = lap_binary(graph, LAP_FN_SUB, x, found.mean);
    lap_value squares = lap_binary(graph, LAP_FN_MUL, found.centered, found.centered);
    found.inverse_deviation = inverse_root(call, mean_of_rows(call, squares), epsilon);
    return found;
}

static void give_moments(lap_call *call, const moments *found, lap_shape shape) {
    lap_give_computed(call, lap_reshape(call->graph, found->mean, shape));
    lap_give_computed(call, lap_reshape(call->graph, found->inverse_deviation, shape));
}

// A parameter as a dense vector; `fallback` throughout if the argument is none.
static lap_value vector_arg(lap_call *call, size_t index, int64_t size, double fallback) {
    lap_shape shape = LAP_SHAPE(size);
    if (!lap_has_arg(call, index))
        return lap_copy(call->graph,
                        lap_expand(call->graph,
                                   lap_number(call, lap_dtype_type(lap_layer_dtype(call)), fallback), shape));
    lap_value x = lap_floats_arg(call, index);
    lap_expect(call, (int64_t)lap_shape_elements(&x.shape) == size,
               "parameters of the size that it normalizes");
    return lap_contiguous(call->graph, lap_reshape(call->graph, x, shape));
}

// The first axis of those that argument 1 gives the sizes of.
static int first_normalized_axis(lap_call *call, const lap_value *x) {
    lap_shape sizes = lap_integers_arg(call, 1);
    int first = x->shape.rank - sizes.rank;
    bool valid = first >= 0;
    for (int i = 0; valid && i < sizes.rank; i++) valid = sizes.size[i] == x->shape.size[first + i];
    return lap_expect(call, valid, "a shape that its input ends with") ? first : 0;
}

static lap_value normalize_rows(lap_call *call, lap_value rows, size_t weight, double epsilon) {
    if (lap_shape_elements(&rows.shape) == 0) return rows;
    lap_value factors = vector_arg(call, weight, rows.shape.size[1], 1);
    lap_graph *graph = call->graph;
    if (rows.type != LAP_F64)
        return lap_rms_norm(graph, lap_dense_rows(call, rows, 1), factors, (float)epsilon);
    lap_value scale =
        inverse_root(call, mean_of_rows(call, lap_binary(graph, LAP_FN_MUL, rows, rows)), epsilon);
    return lap_binary(graph, LAP_FN_MUL, lap_binary(graph, LAP_FN_MUL, rows, scale), factors);
}

static void rms_norm(lap_call *call) {
    enum { INPUT, SHAPE, WEIGHT, EPSILON };
    lap_value x = lap_floats_arg(call, INPUT),
              rows = lap_dense_rows(call, x, first_normalized_axis(call, &x));
    lap_value y = normalize_rows(call, rows, WEIGHT,
                                 lap_real_arg(call, EPSILON, x.type == LAP_F64 ? DBL_EPSILON : FLT_EPSILON));
    lap_give_computed(call, lap_reshape(call->graph, y, x.shape));
}

// Layer norm, as the RMS norm of the centered rows, which has a fused kernel.
static void layer_norm(lap_call *call) {
    enum { INPUT, SHAPE, WEIGHT, BIAS, EPSILON };
    lap_graph *graph = call->graph;
    lap_value x = lap_floats_arg(call, INPUT);
    int first = first_normalized_axis(call, &x);
    double epsilon = lap_real_arg(call, EPSILON, 0);
    moments found = find_moments(call, lap_dense_rows(call, x, first), epsilon);
    lap_value y = normalize_rows(call, found.centered, WEIGHT, epsilon);
    if (lap_has_arg(call, BIAS))
        y = lap_binary(graph, LAP_FN_ADD, y, vector_arg(call, BIAS, y.shape.size[1], 0));
    lap_give_computed(call, lap_reshape(graph, y, x.shape));
    for (int axis = first; axis < x.shape.rank; axis++) x.shape.size[axis] = 1;
    give_moments(call, &found, x.shape);
}

// The remaining norms start with these arguments, and have a weight and a bias for each channel.
enum { INPUT, WEIGHT, BIAS };

static lap_value channels_arg(lap_call *call) {
    lap_value x = lap_floats_arg(call, INPUT);
    lap_expect(call, x.shape.rank >= 2, "an input [N, C, ...]");
    return x;
}

static lap_value scale_channels(lap_call *call, lap_value x, lap_value scale, lap_value shift) {
    x = lap_binary(call->graph, LAP_FN_MUL, x, lap_along_axis(call, scale, 1, x.shape.rank));
    return lap_binary(call->graph, LAP_FN_ADD, x, lap_along_axis(call, shift, 1, x.shape.rank));
}

static void group_norm(lap_call *call) {
    enum { GROUPS = BIAS + 4, EPSILON }; // after N, C and H * W, which the input has too
    lap_graph *graph = call->graph;
    lap_value x = channels_arg(call);
    int64_t batch = x.shape.size[0], channels = x.shape.size[1], groups = lap_integer_arg(call, GROUPS, 1);
    if (!lap_expect(call, groups >= 1 && groups <= channels && channels % groups == 0,
                    "groups that divide its channels"))
        return;
    lap_shape rows = LAP_SHAPE(batch * groups, lap_elements_between(&x.shape, 1, x.shape.rank) / groups);
    moments found = find_moments(call, lap_reshape(graph, x, rows), lap_real_arg(call, EPSILON, 0));
    lap_value y =
        lap_reshape(graph, lap_binary(graph, LAP_FN_MUL, found.centered, found.inverse_deviation), x.shape);
    lap_value weight = vector_arg(call, WEIGHT, channels, 1);
    lap_give_computed(call, scale_channels(call, y, weight, vector_arg(call, BIAS, channels, 0)));
    give_moments(call, &found, LAP_SHAPE(batch, groups));
}

static void normalize_by_batch(lap_call *call, double epsilon) {
    lap_graph *graph = call->graph;
    lap_value x = lap_transpose(graph, channels_arg(call), 0, 1);
    int64_t channels = x.shape.size[0];
    moments found = find_moments(call, lap_dense_rows(call, x, 1), epsilon);
    lap_value y =
        lap_reshape(graph, lap_binary(graph, LAP_FN_MUL, found.centered, found.inverse_deviation), x.shape);
    lap_value weight = vector_arg(call, WEIGHT, channels, 1);
    lap_give_computed(call, scale_channels(call, lap_transpose(graph, y, 0, 1), weight,
                                           vector_arg(call, BIAS, channels, 0)));
    give_moments(call, &found, LAP_SHAPE(channels));
}

static void normalize_by_statistics(lap_call *call, double epsilon) {
    enum { MEAN = BIAS + 1, VARIANCE };
    lap_graph *graph = call->graph;
    lap_value x = channels_arg(call);
    lap_node convolution;
    bool convolved = lap_find_convolution(call, x, &convolution);

    int64_t channels = x.shape.size[1];
    lap_value scale = inverse_root(call, vector_arg(call, VARIANCE, channels, 1), epsilon);
    scale = lap_binary(graph, LAP_FN_MUL, scale, vector_arg(call, WEIGHT, channels, 1));
    lap_value shift = lap_binary(graph, LAP_FN_MUL, scale, vector_arg(call, MEAN, channels, 0));
    shift = lap_binary(graph, LAP_FN_SUB, vector_arg(call, BIAS, channels, 0), shift);
    if (convolved && lap_is_known(call, shift)) {
        lap_give_computed(call,
                          lap_reshape(graph, lap_convolve_scaled(call, &convolution, scale, shift), x.shape));
    } else {
        lap_give_computed(call, scale_channels(call, x, scale, shift));
    }
    lap_value empty = lap_temporary(graph, LAP_F32, LAP_SHAPE(0));
    give_moments(call, &(moments){.mean = empty, .inverse_deviation = empty}, empty.shape);
}

// The arguments are the input, weight and bias; the running mean and variance, but for the no_stats overload;
// whether it trains, but for the no_training operator; the momentum; and epsilon.
static void batch_norm(lap_call *call) {
    enum { WITHOUT_STATISTICS = 6, WITH_TRAINING = 8 };
    double epsilon = lap_real_arg(call, call->count - 1, 0);
    lap_expect(call, call->count != WITH_TRAINING || !lap_integer_arg(call, call->count - 3, 0),
               "to be in inference mode; call eval() on the model before exporting it");
    (call->count == WITHOUT_STATISTICS ? normalize_by_batch : normalize_by_statistics)(call, epsilon);
}

const lap_operator lap_norm_operators[] = {
    {"aten::_native_batch_norm_legit", batch_norm, 0},
    {"aten::_native_batch_norm_legit_no_training", batch_norm, 0},
    {"aten::native_group_norm", group_norm, 0},
    {"aten::native_layer_norm", layer_norm, 0},
    {"aten::rms_norm", rms_norm, 0},
    {0},
};
