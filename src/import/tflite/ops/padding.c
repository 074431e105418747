// Operators that pad or crop. They have a table with what goes before and after each axis.
#include "base/arith.h"
#include "import/tflite/node.h"

typedef struct margins {
    int64_t axis[LAP_MAX_RANK][2];
} margins;

// An input that covers `count` axes from `first` on.
static margins read_margins(lap_tfl_node *node, size_t index, int first, int count) {
    lap_tfl_list list = lap_tfl_integers(node, index);
    margins m = {0};
    if (!lap_expect(&node->call, list.count == 2 * (size_t)count, "two amounts for each axis")) return m;
    for (size_t i = 0; i < list.count; i++)
        if (lap_expect(&node->call, list.items[i] >= 0 && list.items[i] <= INT32_MAX,
                       "amounts from 0 to 2^31"))
            m.axis[first + i / 2][i % 2] = list.items[i];
    return m;
}

// Images are padded with their channels first, since a convolution can then take the padding over.
static lap_value padded(lap_tfl_node *node, lap_value x, const margins *m, lap_arg filler) {
    static const int plain[] = {0, 1, 2, 3, 4, 5}, image[] = {0, 3, 1, 2};
    const int *order = x.shape.rank == 4 ? image : plain;
    lap_call *call = &node->call;
    lap_arg amounts[2 * LAP_MAX_RANK];
    size_t count = 0;
    for (int axis = x.shape.rank - 1; axis >= 0; axis--)
        for (int side = 0; side < 2; side++) amounts[count++] = lap_arg_integer(m->axis[order[axis]][side]);
    x = LAP_TFL_ATEN(node, "aten::constant_pad_nd", lap_tfl_arg(node, lap_permute(call->graph, x, order)),
                     lap_arg_list(call, amounts, count), filler);
    return lap_unpermute(call, x, order);
}

// (x, margins, value?)
static void pad(lap_tfl_node *node) {
    lap_value x = lap_tfl_value(node, 0);
    margins m = read_margins(node, 1, 0, x.shape.rank);
    lap_arg filler = {0};
    if (lap_has_arg(&node->call, 2))
        filler = lap_tfl_arg(node, lap_reshape(node->call.graph, lap_tfl_value(node, 2), (lap_shape){0}));
    lap_tfl_give(node, padded(node, x, &m, filler));
}

// (x, margins). The mode says whether the edge itself is mirrored.
static void mirror_pad(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_value x = lap_tfl_value(node, 0);
    margins m = read_margins(node, 1, 0, x.shape.rank);
    int64_t repeats_edge = lap_tfl_byte(node, 0) != 0;
    for (int axis = 0; axis < x.shape.rank; axis++) {
        int64_t size = x.shape.size[axis], before = m.axis[axis][0], after = m.axis[axis][1];
        if (!before && !after) continue;
        lap_expect(call, LAP_MAX(before, after) < size + repeats_edge, "amounts that their axis can mirror");
        lap_shape shape = LAP_SHAPE(before + size + after);
        int32_t *index = lap_draft(call, LAP_I32, shape);
        for (int64_t i = 0, at = -before; index && i < shape.size[0]; i++, at++)
            index[i] = (int32_t)(at < 0      ? -at - repeats_edge
                                 : at < size ? at
                                             : 2 * size - 2 + repeats_edge - at);
        x = lap_select(call, x, axis, lap_keep(call, LAP_I32, shape, index));
    }
    lap_tfl_give(node, x);
}

// The inputs (x, block, margins) of the two operators that dilated convolutions were once made of. An input
// with one spatial axis gets a width of 1.
typedef struct blocking {
    lap_value x;
    int axes;
    int64_t height, width;
    margins margins;
} blocking;

static bool read_blocking(lap_tfl_node *node, blocking *b) {
    lap_call *call = &node->call;
    lap_shape block = lap_tfl_sizes(node, 1);
    *b = (blocking){lap_tfl_value(node, 0), block.rank, block.size[0],
                    .width = block.rank == 2 ? block.size[1] : 1};
    bool valid = (b->axes == 1 || b->axes == 2) && b->x.shape.rank == b->axes + 2 &&
                 lap_shape_elements(&b->x.shape) > 0 && LAP_MIN(b->height, b->width) >= 1 &&
                 LAP_MAX(b->height, b->width) <= INT16_MAX;
    if (!lap_expect(call, valid, "one or two spatial axes, and blocks from 1 to 32767") || !valid)
        return false;
    if (b->axes == 1) b->x = lap_add_axis(call, b->x, 2);
    b->margins = read_margins(node, 2, 1, b->axes);
    return lap_expect(call, true, NULL);
}

static void give_blocked(lap_tfl_node *node, const blocking *b, lap_value y) {
    lap_tfl_give(node, b->axes == 1 ? lap_drop_axis(&node->call, y, 2) : y);
}

static void space_to_batch(lap_tfl_node *node) {
    lap_graph *g = node->call.graph;
    blocking b;
    if (!read_blocking(node, &b)) return;
    lap_value x = padded(node, b.x, &b.margins, (lap_arg){0});
    const int64_t *size = x.shape.size, rows = size[1] / b.height, columns = size[2] / b.width;
    lap_value y = lap_reshape(g, x, LAP_SHAPE(size[0], rows, b.height, columns, b.width, size[3]));
    if (!y.storage) return;
    y = lap_permute(g, y, (int[]){2, 4, 0, 1, 3, 5});
    give_blocked(node, &b,
                 lap_reshape(g, y, LAP_SHAPE(b.height * b.width * size[0], rows, columns, size[3])));
}

static void batch_to_space(lap_tfl_node *node) {
    lap_graph *g = node->call.graph;
    blocking b;
    if (!read_blocking(node, &b)) return;
    const int64_t *size = b.x.shape.size, batch = size[0] / (b.height * b.width);
    lap_value y = lap_reshape(g, b.x, LAP_SHAPE(b.height, b.width, batch, size[1], size[2], size[3]));
    if (!y.storage) return;
    y = lap_permute(g, y, (int[]){2, 3, 0, 4, 1, 5});
    y = lap_reshape(g, y, LAP_SHAPE(batch, size[1] * b.height, size[2] * b.width, size[3]));
    for (int axis = 1; axis <= 2; axis++) {
        const int64_t *crop = b.margins.axis[axis];
        y = lap_slice(g, y, axis, crop[0], y.shape.size[axis] - crop[0] - crop[1]);
    }
    give_blocked(node, &b, y);
}

const lap_tfl_kind lap_tfl_padding_kinds[] = {
    {"BATCH_TO_SPACE_ND", batch_to_space, .role = LAP_TFL_MOVES},
    {"MIRROR_PAD", mirror_pad, LAP_TFL_MOVES, .options = 77},
    {"PAD", pad, .role = LAP_TFL_JOINS},
    {"PADV2", pad, .role = LAP_TFL_JOINS},
    {"SPACE_TO_BATCH_ND", space_to_batch, .role = LAP_TFL_JOINS},
    {0},
};
