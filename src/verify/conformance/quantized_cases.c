// The cases of statically quantized layers. Every scale is a power of two, so f32 computes them exactly, and
// an integer kernel has to give the very same codes, ties included.
#include <math.h>

#include "graph/check.h"
#include "verify/conformance/cases.h"

enum { CHANNEL = 1 };

// Codes reach both ends of their range. In an extreme case they are nearly all there.
static float activations(lap_fixture *fixture, size_t index) {
    return (fixture->settings.flags & EXTREME ? 200 : 2.5F) * lap_uniform(fixture, index);
}

static lap_value quantized(lap_graph *g, lap_value x, float scale, int32_t zero, int32_t low) {
    int32_t high = low + UINT8_MAX;
    lap_value y = lap_fake_quantize(
        g, lap_clamp(g, x, (float)(low - zero) * scale, (float)(high - zero) * scale), scale);
    if (y.storage) y.storage->quant = (lap_quant_params){scale, zero, low, .high = high};
    return y;
}

static lap_value input(lap_fixture *fixture, const lap_case *c, bool channels_last) {
    return quantized(&fixture->graph, lap_case_images(fixture, c, channels_last, activations), 0x1p-6F,
                     channels_last ? -13 : 131, channels_last ? INT8_MIN : 0);
}

// x * gate(x) with both quantized, as a SiLU is exported, but with a gate that is exact.
static lap_value activated(lap_graph *g, lap_value x) {
    lap_value gate = quantized(g, lap_affine(g, x, 0.25F, 0.5F), 0x1p-8F, INT8_MIN, INT8_MIN);
    return quantized(g, lap_binary(g, LAP_FN_MUL, x, gate), 0x1p-7F, 40, 0);
}

// Through a copy, so that the layer's own result stays inside the graph, where it may be held as codes.
static void give(lap_graph *g, lap_value y) {
    lap_output(g, lap_copy(g, y));
}

// Rounds a constant's elements, which start between -1 and 1, to codes. Its first axis is the output's
// channels.
static lap_value rounded(lap_fixture *fixture, lap_value w, lap_quant_params quant, bool by_channel) {
    size_t channels = (size_t)w.shape.size[0], count = lap_shape_elements(&w.shape);
    float *scales = lap_arena_alloc(fixture->constants, channels, sizeof *scales);
    if (!lap_graph_allocated(&fixture->graph, scales != NULL) || !scales || !w.storage) return w;
    for (size_t i = 0; i < channels; i++) scales[i] = ldexpf(quant.scale, by_channel ? -(int)(i % 3) : 0);
    float *data = (float *)w.storage->constant.data, stretch = fixture->settings.flags & EXTREME ? 1e4F : 128;
    for (size_t i = 0; i < count; i++) {
        float code =
            fminf(fmaxf(floorf(data[i] * stretch), INT8_MIN), INT8_MAX) - INT8_MIN + (float)quant.low;
        data[i] = (code - (float)quant.zero_point) * scales[i * channels / count];
    }
    w.storage->quant = quant;
    if (!by_channel) return w;
    w.storage->quant.scales = scales;
    w.storage->quant.channels = (int64_t)channels;
    w.storage->quant.channel_stride = w.stride[0];
    return w;
}

// Symmetric int8 with a scale for each channel; uint8 with a zero point; and uint8 whose zero point is 0.
typedef enum weight_kind { SYMMETRIC, ASYMMETRIC, POSITIVE } weight_kind;

static lap_value weights(lap_fixture *fixture, lap_shape shape, weight_kind kind) {
    int32_t low = kind == SYMMETRIC ? INT8_MIN : 0;
    lap_quant_params quant = {0x1p-7F, kind == ASYMMETRIC ? 121 : 0, low, .high = low + UINT8_MAX};
    return rounded(fixture, lap_fixture_constant(fixture, LAP_F32, shape, 1), quant, kind == SYMMETRIC);
}

// Of the result: some codes saturate, and most do not.
static float scale_for(const lap_shape *weight) {
    float terms = (float)lap_shape_elements(weight) / (float)weight->size[0];
    return exp2f(roundf(log2f(terms) / 2) - 6);
}

static lap_value layer(lap_fixture *fixture, const lap_case *c, lap_value x, lap_shape shape,
                       weight_kind kind) {
    lap_graph *g = &fixture->graph;
    lap_value w = weights(fixture, shape, kind), bias = weights(fixture, LAP_SHAPE(c->n), SYMMETRIC);
    if (shape.rank == 2) return lap_binary(g, LAP_FN_ADD, lap_linear(g, x, w), bias);
    int64_t sizes[LAP_SPATIAL_AXES];
    lap_case_sizes(c, sizes);
    return lap_convolve(g, x, w, bias, c->convolution, sizes);
}

// A requantization alone; one with an activation, a residual and another; one with a function and another;
// and a result in f32.
static void layers(lap_fixture *fixture, const lap_case *c, const lap_value x[2], lap_shape shape) {
    lap_graph *g = &fixture->graph;
    float scale = scale_for(&shape);
    lap_value first = quantized(g, layer(fixture, c, x[0], shape, SYMMETRIC), scale, 5, INT8_MIN);
    lap_value second = quantized(g, layer(fixture, c, x[1], shape, ASYMMETRIC), scale, 100, 0);
    second = quantized(g, lap_clamp(g, second, 0, 90 * scale), scale, 100, 0);
    give(g, first);
    give(g, quantized(g, lap_binary(g, LAP_FN_ADD, first, second), 2 * scale, -61, INT8_MIN));
    lap_value third = quantized(g, layer(fixture, c, x[1], shape, SYMMETRIC), scale, 0, INT8_MIN);
    give(g, quantized(g, lap_affine(g, third, -0.75F, scale), 2 * scale, 77, 0));
    lap_output(g, layer(fixture, c, x[1], shape, POSITIVE));
}

static void build_convolution(lap_fixture *fixture, const lap_case *c) {
    const int32_t *k = c->convolution.window.size;
    lap_value x[] = {input(fixture, c, false), input(fixture, c, true)};
    layers(fixture, c, x, LAP_SHAPE(c->n, c->shape.size[CHANNEL] / c->convolution.groups, k[0], k[1], k[2]));
}

// The second input is an output too, so memory holds it as f32.
static void build_linear(lap_fixture *fixture, const lap_case *c) {
    lap_value x[2];
    for (int i = 0; i < 2; i++)
        x[i] = quantized(&fixture->graph, lap_fixture_input(fixture, c->shape, activations), 0x1p-6F, 7 * i,
                         INT8_MIN);
    lap_output(&fixture->graph, x[1]);
    layers(fixture, c, x, LAP_SHAPE(c->n, c->shape.size[1]));
}

static void build_pool(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    int64_t sizes[LAP_SPATIAL_AXES];
    lap_case_sizes(c, sizes);
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        lap_value x = input(fixture, c, channels_last);
        give(g, lap_pool_windows(g, LAP_REDUCE_MAX, x, c->convolution.window, sizes));
        lap_value sums[] = {lap_pool_windows(g, LAP_REDUCE_SUM, x, c->convolution.window, sizes),
                            lap_reduce(g, LAP_REDUCE_SUM, x, c->shape.rank - 1)};
        for (int i = 0; i < 2; i++)
            give(g, quantized(g, lap_affine(g, sums[i], 0.25F, 0), 0x1p-5F, 3, INT8_MIN));
    }
}

static float columns(lap_fixture *fixture, size_t index) {
    return 9 + 9 * lap_uniform(fixture, index);
}

// Operands in two layouts, one that is broadcast, an activation, a gather and a concatenation.
static void build_maps(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    lap_value a = input(fixture, c, true), b = input(fixture, c, false);
    lap_value gate = lap_slice(g, lap_slice(g, a, 3, 0, 1), 4, 0, 1);
    give(g, quantized(g, lap_binary(g, LAP_FN_ADD, a, b), 0x1p-5F, 9, INT8_MIN));
    give(g, quantized(g, lap_binary(g, LAP_FN_MUL, a, gate), 0x1p-5F, 128, 0));
    give(g, quantized(g, lap_binary(g, LAP_FN_ADD, activated(g, a), b), 0x1p-5F, 9, INT8_MIN));
    give(g, lap_gather(g, activated(g, a), 4,
                       lap_fixture_view(fixture, LAP_I32, LAP_SHAPE(1, 1, 1, 1, 5), columns)));
    give(g, quantized(g, lap_binary(g, LAP_FN_SUB, b, activated(g, a)), 0x1p-5F, -7, INT8_MIN));
    give(g, quantized(g, lap_binary(g, LAP_FN_SUB, a, gate), 0x1p-5F, 100, 0));
    lap_value number = lap_fixture_constant(fixture, LAP_F32, LAP_SHAPE(1), 1);
    lap_value scaled = lap_binary(g, LAP_FN_MUL, a, number);
    give(g, lap_clamp(g, lap_binary(g, LAP_FN_SUB, number, lap_binary(g, LAP_FN_SUB, b, number)), -1, 1));
    give(g, lap_clamp(g, lap_binary(g, LAP_FN_ADD, scaled, number), -1, 1));
    lap_shape both = c->shape;
    both.size[CHANNEL] *= 2;
    lap_value joined = lap_temporary_like(g, LAP_F32, both, &a);
    for (int64_t i = 0, n = c->shape.size[CHANNEL]; i < 2; i++)
        lap_copy_into(g, lap_slice(g, joined, CHANNEL, i * n, n), i ? input(fixture, c, true) : a);
    lap_output(g, lap_unary(g, LAP_FN_HARDSWISH, joined));
}

// clang-format off
#define CONVOLUTION(name_, n_, groups_, window_, extra_, flags_, ...)                                                   \
    {.build = build_convolution, .name = "quantized convolution " name_, .n = (n_), .extra = (extra_), .flags = (flags_), \
     .convolution = {window_, groups_, PLAIN}, .shape = SHAPE(__VA_ARGS__)}
#define LINEAR(n_, flags_, ...) \
    {.build = build_linear, .name = "quantized linear", .n = (n_), .flags = (flags_), .shape = SHAPE(__VA_ARGS__)}
#define POOL(window_, extra_, ...) \
    {.build = build_pool, .name = "quantized pool", .extra = (extra_), .convolution = {.window = window_}, .shape = SHAPE(__VA_ARGS__)}
#define MAPS(...) {.build = build_maps, .name = "quantized maps", .shape = SHAPE(__VA_ARGS__)}

static const lap_case cases[] = {
    // name, filters, groups, window (size, stride, padding, dilation), extra padding, flags, shape
    CONVOLUTION("of one element", 1, 1, SQUARE(1, 1, 0, 1), 0, 0, 1, 1, 1, 1, 1),
    CONVOLUTION("1x1", 64, 1, SQUARE(1, 1, 0, 1), 0, EXTREME, 1, 32, 1, 8, 8),
    CONVOLUTION("1x1", 107, 1, SQUARE(1, 1, 0, 1), 0, UNALIGNED, 2, 19, 1, 7, 5),
    CONVOLUTION("1x1 deep", 36, 1, SQUARE(1, 1, 0, 1), 0, 0, 1, 272, 1, 5, 27),
    CONVOLUTION("1x1 strided", 24, 1, SQUARE(1, 2, 0, 1), 0, VIEW, 1, 12, 1, 9, 10),
    CONVOLUTION("3x3", 33, 1, SQUARE(3, 1, 1, 1), 0, 0, 2, 16, 1, 9, 7),
    CONVOLUTION("3x3 of many pixels", 40, 1, SQUARE(3, 1, 1, 1), 0, 0, 1, 32, 1, 21, 23),
    CONVOLUTION("3x3 of a photo", 16, 1, SQUARE(3, 2, 0, 1), 1, 0, 1, 3, 1, 4, 300),
    CONVOLUTION("3x3 dilated", 7, 1, SQUARE(3, 1, 2, 3), 0, STEPPED, 1, 5, 1, 9, 11),
    CONVOLUTION("grouped", 57, 3, SQUARE(3, 2, 1, 1), 0, 0, 2, 15, 1, 7, 6),
    CONVOLUTION("grouped by quads", 24, 2, SQUARE(3, 1, 1, 1), 0, 0, 1, 32, 1, 4, 5),
    CONVOLUTION("3-D", 6, 1, UNEVEN, 1, PERMUTED, 2, 4, 5, 7, 8),
    CONVOLUTION("depthwise 3x3", 80, 80, SQUARE(3, 1, 1, 1), 0, EXTREME, 1, 80, 1, 5, 14),
    CONVOLUTION("depthwise asymmetric", 43, 43, SQUARE(3, 2, 0, 1), 1, UNALIGNED, 2, 43, 1, 8, 20),
    CONVOLUTION("depthwise 5x5 dilated", 12, 12, SQUARE(5, 1, 4, 2), 0, VIEW, 1, 12, 1, 7, 17),
    CONVOLUTION("depthwise padded past the window", 70, 70, SQUARE(2, 2, 3, 1), 0, 0, 1, 70, 1, 3, 11),
    CONVOLUTION("depthwise 1-D", 5, 5, ROW(4, 1, 3, 1), 0, STEPPED, 2, 5, 1, 1, 200),

    // outputs, flags, shape
    LINEAR(100, 0, 1, 333),
    LINEAR(44, 0, 3, 528),
    LINEAR(37, EXTREME, 65, 64),

    // window, extra padding, shape
    POOL(SQUARE(3, 2, 1, 1), 0, 1, 70, 1, 6, 21),
    POOL(ROW(2, 1, 1, 2), 0, 2, 3, 1, 2, 130),
    POOL(SQUARE(5, 1, 2, 1), 0, 1, 8, 1, 6, 33),
    POOL(UNEVEN, 0, 2, 5, 5, 7, 8),

    MAPS(2, 21, 1, 9, 13),
    MAPS(1, 12, 1, 4, 8),
    MAPS(1, 3, 1, 2, 70),
};
// clang-format on

const lap_case_list lap_quantized_cases = {cases, LAP_COUNT(cases)};
