// grid_sample: interpolates images at the points of a grid.
#include "import/ops/aten/common.h"

enum { INPUT, GRID, INTERPOLATION, PADDING, ALIGN_CORNERS };
enum { BILINEAR, NEAREST, BICUBIC };
enum { ZEROS, BORDER, REFLECTION };
enum { MAX_SIZE = 1 << 15 }; // so that a pixel's number fits 32 bits

typedef struct sampling {
    int64_t interpolation, padding;
    bool align_corners;
} sampling;

// The pixels that each point draws on along one axis; both are [N, 1, taps, points].
typedef struct taps {
    lap_value index, weight;
} taps;

// Brings positions into the image, unless the padding is zeros.
static lap_value confine(lap_call *call, const sampling *mode, lap_value at, double size) {
    lap_graph *graph = call->graph;
    double edge = mode->align_corners ? 0 : -0.5, width = mode->align_corners ? size - 1 : size;
    if (mode->padding == REFLECTION && width > 0) {
        at = lap_binary(graph, LAP_FN_REMAINDER, lap_scaled(call, at, 1, -edge),
                        lap_number(call, at.type, 2 * width));
        at =
            lap_scaled(call, lap_unary(graph, LAP_FN_ABS, lap_scaled(call, at, 1, -width)), -1, width + edge);
    }
    return mode->padding == ZEROS ? at : lap_limited(call, at, 0, size - 1);
}

// Keys' cubic kernel with a = -3/4. In factors, it is (d - 1)(5/4 d^2 - d - 1) up to a distance of 1,
// and -3/4 (d - 1)(d - 2)^2 beyond.
static lap_value cubic(lap_call *call, lap_value distance) {
    lap_graph *graph = call->graph;
    lap_value near = lap_binary(graph, LAP_FN_MUL, lap_scaled(call, distance, 1.25, -1), distance);
    lap_value far = lap_binary(graph, LAP_FN_MUL, lap_scaled(call, distance, -0.75, 1.5),
                               lap_scaled(call, distance, 1, -2));
    lap_value is_near = lap_binary(graph, LAP_FN_LESS_EQUAL, distance, lap_number(call, distance.type, 1));
    return lap_binary(graph, LAP_FN_MUL, lap_scaled(call, distance, 1, -1),
                      lap_where(graph, is_near, lap_scaled(call, near, 1, -1), far));
}

// `at` is [N, 1, 1, points], and runs from -1 to 1 over the image.
static taps find_taps(lap_call *call, const sampling *mode, lap_value at, double size) {
    lap_graph *graph = call->graph;
    bool is_cubic = mode->interpolation == BICUBIC;
    at = lap_scaled(call, at, (mode->align_corners ? size - 1 : size) / 2, (size - 1) / 2);
    if (!is_cubic) at = confine(call, mode, at, size);
    if (mode->interpolation == NEAREST) at = lap_unary(graph, LAP_FN_ROUND, at);

    int count = is_cubic ? 4 : mode->interpolation == BILINEAR ? 2 : 1;
    lap_value offsets =
        lap_scaled(call, lap_convert(graph, lap_range(call, count), at.type), 1, is_cubic ? -1 : 0);
    lap_value pixel = lap_binary(graph, LAP_FN_ADD, lap_unary(graph, LAP_FN_FLOOR, at),
                                 lap_along_axis(call, offsets, 0, 2));
    lap_value distance = lap_unary(graph, LAP_FN_ABS, lap_binary(graph, LAP_FN_SUB, pixel, at));
    lap_value weight = is_cubic ? cubic(call, distance) : lap_scaled(call, distance, -1, 1);
    if (is_cubic) pixel = confine(call, mode, pixel, size);

    lap_value inside = lap_limited(call, pixel, 0, size - 1);
    weight = lap_where(graph, lap_binary(graph, LAP_FN_EQUAL, pixel, inside), weight,
                       lap_number(call, at.type, 0));
    return (taps){lap_unary(graph, LAP_FN_TO_INT, inside), weight};
}

static void grid_sampler_2d(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_floats_arg(call, INPUT), grid = lap_floats_arg(call, GRID);
    sampling mode = {lap_integer_arg(call, INTERPOLATION, 0), lap_integer_arg(call, PADDING, 0),
                     lap_integer_arg(call, ALIGN_CORNERS, 0)};
    int64_t batch = x.shape.size[0], channels = x.shape.size[1], height = x.shape.size[2],
            width = x.shape.size[3];
    lap_expect(call, (uint64_t)mode.interpolation <= BICUBIC && (uint64_t)mode.padding <= REFLECTION,
               "known modes");
    lap_expect(call,
               x.shape.rank == 4 && grid.shape.rank == 4 && grid.shape.size[0] == batch &&
                   grid.shape.size[3] == 2,
               "images [N, C, H, W] and a grid [N, H', W', 2]");
    if (!lap_expect(call, height <= MAX_SIZE && width <= MAX_SIZE, "images of at most 32768 pixels a side"))
        return;

    int64_t points = grid.shape.size[1] * grid.shape.size[2];
    lap_shape line = LAP_SHAPE(batch, 1, 1, points);
    taps across =
        find_taps(call, &mode, lap_reshape(graph, lap_slice(graph, grid, 3, 0, 1), line), (double)width);
    taps down =
        find_taps(call, &mode, lap_reshape(graph, lap_slice(graph, grid, 3, 1, 1), line), (double)height);

    // Every pair of a row and a column.
    lap_value row = lap_binary(graph, LAP_FN_MUL, down.index, lap_number(call, LAP_I32, (double)width));
    lap_value index = lap_binary(graph, LAP_FN_ADD, lap_transpose(graph, row, 1, 2), across.index);
    lap_value weight = lap_binary(graph, LAP_FN_MUL, lap_transpose(graph, down.weight, 1, 2), across.weight);
    int64_t pairs = index.shape.size[1] * index.shape.size[2];

    lap_value y = lap_gather(graph, lap_reshape(graph, x, LAP_SHAPE(batch, channels, 1, height * width)), 3,
                             lap_reshape(graph, index, LAP_SHAPE(batch, 1, pairs, points)));
    y = lap_binary(graph, LAP_FN_MUL, y, lap_reshape(graph, weight, LAP_SHAPE(batch, 1, pairs, points)));
    y = lap_reduce(graph, LAP_REDUCE_SUM, y, 2);
    lap_give_computed(
        call, lap_reshape(graph, y, LAP_SHAPE(batch, channels, grid.shape.size[1], grid.shape.size[2])));
}

const lap_operator lap_grid_operators[] = {
    {"aten::grid_sampler_2d", grid_sampler_2d, 0},
    {0},
};
