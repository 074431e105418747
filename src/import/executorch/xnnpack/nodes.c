#include "import/executorch/xnnpack/nodes.h"

#include "base/arith.h"
#include "import/executorch/misexports.h"

enum { WORD = 4, TRANSPOSED_WEIGHTS = 1, ALIGNED_CORNERS = 8 };
// Convolutions and pooling start with the same fields. Each pair is a height and a width.
enum { TOP, RIGHT, BOTTOM, LEFT, WINDOW, STRIDE = 6, DILATION = 8, GROUPS = 12, ADJUSTMENT };

static const lap_arg none, no = {.kind = LAP_ARG_BOOL}, yes = {.kind = LAP_ARG_BOOL, .integer = 1};

#define ATEN(node, name, ...) LAP_LOWER(&(node)->call, name, LAP_DTYPE_F32, __VA_ARGS__).value

static int64_t word(lap_xnn_node *node, int field) {
    return (int64_t)lap_flat_unsigned(node->fields, field, WORD);
}

static lap_arg real(lap_xnn_node *node, int field) {
    return lap_arg_real(lap_flat_real(node->fields, field, sizeof(float)));
}

static lap_arg list(lap_xnn_node *node, lap_shape integers) {
    return lap_arg_integers(&node->call, integers);
}

static lap_arg pair(lap_xnn_node *node, int field) {
    return list(node, LAP_SHAPE(word(node, field), word(node, field + 1)));
}

static lap_shape words(lap_xnn_node *node, int field) {
    return lap_blob_shape(&node->call, node->fields, field);
}

static lap_arg input(lap_xnn_node *node, size_t index) {
    return *lap_arg_at(&node->call, index);
}

static lap_value input_value(lap_xnn_node *node, size_t index) {
    return lap_typed_arg(&node->call, index).value;
}

static lap_arg floats(lap_value value) {
    return lap_arg_of((lap_typed_value){LAP_DTYPE_F32, value});
}

static void give(lap_xnn_node *node, lap_value value) {
    lap_give(&node->call, LAP_DTYPE_F32, value);
}

// Clamping and converting happen as the result is stored.
static void identity(lap_xnn_node *node) {
    node->call.results[0] = lap_arg_of(lap_typed_arg(&node->call, 0));
}

static void direct(lap_xnn_node *node) {
    give(node,
         lap_lower(&node->call, node->kind->aten, LAP_DTYPE_F32, node->call.args, node->call.count).value);
}

static void with_factor(lap_xnn_node *node) {
    give(node, ATEN(node, node->kind->aten, input(node, 0), real(node, 0)));
}

static void square(lap_xnn_node *node) {
    give(node, ATEN(node, "aten::mul", input(node, 0), input(node, 0)));
}

static void approximate_gelu(lap_xnn_node *node) {
    const lap_arg form = {.kind = LAP_ARG_TEXT, .text = "tanh"};
    give(node, ATEN(node, "aten::gelu", input(node, 0), form));
}

static void softmax(lap_xnn_node *node) {
    give(node, ATEN(node, "aten::_softmax", input(node, 0), lap_arg_integer(-1), no));
}

// Unlike ATen's, its slopes broadcast.
static void prelu(lap_xnn_node *node) {
    lap_graph *graph = node->call.graph;
    lap_value x = input_value(node, 0);
    lap_value negative = lap_binary(graph, LAP_FN_LESS, x, lap_number(&node->call, LAP_F32, 0));
    give(node, lap_where(graph, negative, lap_binary(graph, LAP_FN_MUL, x, input_value(node, 1)), x));
}

static lap_arg transposed(lap_xnn_node *node, size_t index) {
    lap_arg x = input(node, index);
    if (x.kind == LAP_ARG_STORED && x.stored.shape.rank == 2) { // stays unconverted
        lap_stored_tensor s = x.stored;
        x.stored = (lap_stored_tensor){
            s.dtype, LAP_SHAPE(s.shape.size[1], s.shape.size[0]), {s.stride[1], s.stride[0]}, s.data};
        return x;
    }
    return floats(ATEN(node, "aten::transpose_copy", x, lap_arg_integer(-2), lap_arg_integer(-1)));
}

static void fully_connected(lap_xnn_node *node) {
    enum { FLAGS = 4 };
    lap_arg weight = word(node, FLAGS) & TRANSPOSED_WEIGHTS ? transposed(node, 1) : input(node, 1);
    lap_check_scales(node->call.importer, &weight);
    give(node, ATEN(node, "aten::linear", input(node, 0), weight, input(node, 2)));
}

static void attention(lap_xnn_node *node) {
    enum { QUERY, KEYS, VALUES, SCALES, MASK };
    lap_arg query = floats(ATEN(node, "aten::mul", input(node, QUERY), input(node, SCALES)));
    give(node, ATEN(node, "aten::scaled_dot_product_attention", query, input(node, KEYS), input(node, VALUES),
                    input(node, MASK), lap_arg_real(0), no, lap_arg_real(1)));
}

static void permute(lap_xnn_node *node) {
    enum { AXES = 1 };
    give(node, ATEN(node, "aten::permute_copy", input(node, 0), list(node, words(node, AXES))));
}

static void reshape(lap_xnn_node *node) {
    enum { SHAPE = 1 };
    lap_shape shape = words(node, SHAPE);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.size[axis] == 0) shape.size[axis] = -1; // a dynamic size
    give(node, ATEN(node, "aten::view_copy", input(node, 0), list(node, shape)));
}

static void slice(lap_xnn_node *node) {
    enum { STARTS = 1, SIZES };
    lap_shape starts = words(node, STARTS), sizes = words(node, SIZES);
    lap_value x = input_value(node, 0);
    lap_expect(&node->call, starts.rank == x.shape.rank && sizes.rank == x.shape.rank,
               "a range for each axis");
    for (int axis = 0; axis < starts.rank; axis++)
        x = ATEN(node, "aten::slice_copy", floats(x), lap_arg_integer(axis),
                 lap_arg_integer(starts.size[axis]), lap_arg_integer(starts.size[axis] + sizes.size[axis]));
    give(node, x);
}

static void concatenate(lap_xnn_node *node) {
    enum { AXIS };
    lap_arg parts = {.kind = LAP_ARG_LIST, .items = node->call.args, .count = node->call.count};
    give(node, ATEN(node, "aten::cat", parts, lap_arg_integer(word(node, AXIS))));
}

static void pad(lap_xnn_node *node) {
    enum { BEFORE, AFTER, FILL };
    lap_shape before = words(node, BEFORE), after = words(node, AFTER);
    lap_arg widths[2 * LAP_MAX_RANK];
    size_t count = 0;
    for (int axis = before.rank - 1; axis >= 0; axis--) {
        widths[count++] = lap_arg_integer(before.size[axis]);
        widths[count++] = lap_arg_integer(after.size[axis]);
    }
    give(node, ATEN(node, "aten::constant_pad_nd", input(node, 0), lap_arg_list(&node->call, widths, count),
                    real(node, FILL)));
}

static lap_value with_axes(lap_xnn_node *node, lap_value x, int a, int b, int c, int d) {
    if (!lap_expect(&node->call, x.shape.rank == 4, "images and filters of four axes")) return (lap_value){0};
    return lap_permute(node->call.graph, x, (int[LAP_MAX_RANK]){a, b, c, d});
}

// Views [N, H, W, C] as [N, C, H, W], and likewise a filter.
static lap_arg image(lap_xnn_node *node, size_t index) {
    return floats(with_axes(node, input_value(node, index), 0, 3, 1, 2));
}

static void give_image(lap_xnn_node *node, lap_value y) {
    give(node, with_axes(node, y, 0, 2, 3, 1));
}

// As import/ops/aten/window.h has it.
static lap_arg padding(lap_xnn_node *node) {
    return list(node, LAP_SHAPE(word(node, TOP), word(node, LEFT), word(node, BOTTOM), word(node, RIGHT)));
}

static void convolve(lap_xnn_node *node, lap_arg filter, lap_arg is_transposed) {
    give_image(node, ATEN(node, "aten::convolution", image(node, 0), filter, input(node, 2),
                          pair(node, STRIDE), padding(node), pair(node, DILATION), is_transposed,
                          pair(node, ADJUSTMENT), lap_arg_integer(word(node, GROUPS))));
}

static void convolution(lap_xnn_node *node) {
    convolve(node, image(node, 1), no);
}

// The filter is [1, H, W, O].
static void depthwise(lap_xnn_node *node) {
    convolve(node, floats(with_axes(node, input_value(node, 1), 3, 0, 1, 2)), no);
}

// The filter is [O, H, W, C / groups], and ATen's is [C, O / groups, H, W].
static void deconvolution(lap_xnn_node *node) {
    lap_graph *graph = node->call.graph;
    lap_value w = image(node, 1).typed.value;
    int64_t groups = word(node, GROUPS), height = w.shape.size[2], width = w.shape.size[3];
    if (!lap_expect(&node->call, groups > 0 && groups <= w.shape.size[0], "groups that divide its filter"))
        return;
    int64_t outputs = w.shape.size[0] / groups, inputs = w.shape.size[1];
    w = lap_transpose(graph, lap_reshape(graph, w, LAP_SHAPE(groups, outputs, inputs, height, width)), 1, 2);
    convolve(node, floats(lap_reshape(graph, w, LAP_SHAPE(groups * inputs, outputs, height, width))), yes);
}

static void max_pool(lap_xnn_node *node) {
    give_image(node, ATEN(node, "aten::max_pool2d", image(node, 0), pair(node, WINDOW), pair(node, STRIDE),
                          padding(node), pair(node, DILATION), no));
}

// Padding does not count.
static void average_pool(lap_xnn_node *node) {
    give_image(node, ATEN(node, "aten::avg_pool2d", image(node, 0), pair(node, WINDOW), pair(node, STRIDE),
                          padding(node), no, no, none));
}

static void global_average(lap_xnn_node *node) {
    give_image(node, ATEN(node, "aten::mean", image(node, 0), list(node, LAP_SHAPE(2, 3)), yes));
}

// The exporter uses it only for the maximum along the height or the width.
static void argmax_pool(lap_xnn_node *node) {
    lap_call *call = &node->call;
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    int64_t height = word(node, WINDOW), width = word(node, WINDOW + 1);
    bool along_height = width == 1 && height == shape.size[1];
    lap_expect(call, along_height || (height == 1 && width == shape.size[2]),
               "a window that is a whole row or column");
    lap_arg axis = lap_arg_integer(along_height ? 1 : 2);
    give(node, ATEN(node, "aten::amax", input(node, 0), axis, yes));
    call->results[1] = lap_arg_of(LAP_LOWER(call, "aten::argmax", LAP_DTYPE_I64, input(node, 0), axis, yes));
}

static void resize(lap_xnn_node *node) {
    enum { SIZE, FLAGS = 4 };
    give_image(node, ATEN(node, "aten::upsample_bilinear2d", image(node, 0), pair(node, SIZE),
                          word(node, FLAGS) & ALIGNED_CORNERS ? yes : no, none));
}

// clang-format off
#define ONE_AT(field) {1, {field}, (field) + 1}
#define TWO {2, {0, 1}, 2}
#define THREE_AT(field) {3, {field, (field) + 1, (field) + 2}, (field) + 3}
#define PARTS(count) {count, {1, 2, 3, 4, 7}, 5}

static const lap_xnn_kind kinds[] = {
    {"XNNAdd", direct, "aten::add", TWO, false},
    {"XNNFullyConnected", fully_connected, NULL, THREE_AT(0), false},
    {"XNNSoftmax", softmax, NULL, ONE_AT(0), false},
    {"XNNSigmoid", direct, "aten::sigmoid", ONE_AT(0), false},
    {"XNNStaticTranspose", permute, NULL, ONE_AT(2), true},
    {"XNNClamp", identity, NULL, ONE_AT(0), true},
    {"XNNConv2d", convolution, NULL, THREE_AT(15), false},
    {"XNNDiv", direct, "aten::div", TWO, false},
    {"XNNStaticResizeBilinear2D", resize, NULL, ONE_AT(2), false},
    {"XNNStaticConstantPad", pad, NULL, ONE_AT(3), false},
    {"XNNAvgPooling2d", average_pool, NULL, ONE_AT(10), false},
    {"XNNMinimum", direct, "aten::minimum", TWO, true},
    {"XNNDepthwiseConv2d", depthwise, NULL, THREE_AT(15), false},
    {"XNNMaxPooling2d", max_pool, NULL, ONE_AT(10), true},
    {"XNNMultiply", direct, "aten::mul", TWO, false},
    {"XNNSubtract", direct, "aten::sub", TWO, false},
    {"XNNFloor", direct, "aten::floor", ONE_AT(0), false},
    {"XNNConvert", identity, NULL, ONE_AT(0), true},
    {"XNNGlobalAvgPooling2d", global_average, NULL, ONE_AT(0), false},
    {"XNNStaticReshape", reshape, NULL, ONE_AT(2), true},
    {"XNNArgMaxPooling2d", argmax_pool, NULL, ONE_AT(6), false},
    {"XNNSquareRoot", direct, "aten::sqrt", ONE_AT(0), false},
    {"XNNCeiling", direct, "aten::ceil", ONE_AT(0), false},
    {"XNNHardswish", direct, "aten::hardswish", ONE_AT(0), false},
    {"XNNLeakyReLU", with_factor, "aten::leaky_relu", ONE_AT(1), false},
    {"XNNMaximum", direct, "aten::maximum", TWO, true},
    {"XNNNegate", direct, "aten::neg", ONE_AT(0), false},
    {"XNNSquare", square, NULL, ONE_AT(0), false},
    {"XNNELU", with_factor, "aten::elu", ONE_AT(1), false},
    {"XNNAbs", direct, "aten::abs", ONE_AT(0), false},
    {"XNNPReLU", prelu, NULL, TWO, false},
    {"XNNConcatenate2", concatenate, NULL, PARTS(2), true},
    {"XNNConcatenate3", concatenate, NULL, PARTS(3), true},
    {"XNNConcatenate4", concatenate, NULL, PARTS(4), true},
    {"XNNStaticSlice", slice, NULL, ONE_AT(3), true},
    {"XNNScaledDotProductAttention", attention, NULL, {5, {0, 1, 2, 3, 4}, 5}, false},
    {"XNNBatchMatrixMultiply", direct, "aten::bmm", TWO, false},
    {"XNNConcatenate5", concatenate, NULL, PARTS(5), true},
    {"XNNConvTranspose2d", deconvolution, NULL, THREE_AT(15), false},
    {"XNNReciprocalSquareRoot", direct, "aten::rsqrt", ONE_AT(0), false},
    {"XNNLog", direct, "aten::log", ONE_AT(0), false},
    {"XNNGelu", direct, "aten::gelu", ONE_AT(0), false},
    {"XNNTanh", direct, "aten::tanh", ONE_AT(0), false},
    {"XNNExp", direct, "aten::exp", ONE_AT(0), false},
    {"XNNSin", direct, "aten::sin", ONE_AT(0), false},
    {"XNNCopy", identity, NULL, ONE_AT(0), true},
    {"XNNCos", direct, "aten::cos", ONE_AT(0), false},
    {"XNNApproxGelu", approximate_gelu, NULL, ONE_AT(0), false},
};
// clang-format on

const lap_xnn_kind *lap_xnn_find_kind(size_t number) {
    return number >= 1 && number <= LAP_COUNT(kinds) ? &kinds[number - 1] : NULL;
}
