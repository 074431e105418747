// Operators that rearrange, join or repeat whole tensors.
#include "base/arith.h"
#include "import/onnx/quantization.h"

static lap_arg first(lap_call *call) {
    return lap_onnx_input(call, 0);
}

static void identity(lap_call *call) {
    if (lap_expect(call, lap_has_arg(call, 0), "an input"))
        lap_onnx_give_value(call, lap_onnx_call_of(call)->inputs[0]);
}

// (x, ratio?, whether it trains?) -> (x, the mask of what it keeps)
static void dropout(lap_call *call) {
    lap_expect(call, !lap_integer_arg(call, 2, false) || lap_real_arg(call, 1, 0.5) == 0,
               "to be in inference mode; call eval() on the model before exporting it");
    identity(call);
    if (lap_onnx_opset(call) >= 10) lap_onnx_set_type(call, LAP_ONNX_BOOL);
    lap_onnx_give(call, LAP_SHARED(call, "aten::ones_like", first(call)));
}

static void reshape(lap_call *call) {
    lap_shape old = lap_onnx_input_shape(call, 0), shape = lap_onnx_shape(call, NULL, 1);
    for (int axis = 0; !lap_onnx_integer(call, "allowzero", 0) && axis < LAP_MIN(shape.rank, old.rank);
         axis++)
        if (shape.size[axis] == 0) shape.size[axis] = old.size[axis];
    lap_onnx_give(call, lap_onnx_reshaped(call, first(call), shape));
}

static void flatten(lap_call *call) {
    lap_shape old = lap_onnx_input_shape(call, 0);
    int axis = lap_onnx_integer(call, "axis", 1) == old.rank ? old.rank : lap_onnx_axis(call, 1, old.rank);
    lap_shape shape =
        LAP_SHAPE(lap_elements_between(&old, 0, axis), lap_elements_between(&old, axis, old.rank));
    lap_onnx_give(call, lap_onnx_reshaped(call, first(call), shape));
}

static void squeeze(lap_call *call) {
    lap_shape shape = lap_onnx_input_shape(call, 0), axes = lap_onnx_shape(call, "axes", 1);
    for (int i = 0; i < axes.rank; i++)
        lap_expect(call, shape.size[lap_axis(call, axes.size[i], shape.rank)] == 1, "axes of size 1");
    lap_onnx_give(call, LAP_SHARED(call, "aten::squeeze", first(call),
                                   axes.rank ? lap_arg_integers(call, axes) : (lap_arg){0}));
}

static void unsqueeze(lap_call *call) {
    lap_shape shape = lap_onnx_input_shape(call, 0), axes = lap_onnx_shape(call, "axes", 1);
    int rank = shape.rank + axes.rank;
    unsigned added = 0;
    for (int i = 0; i < axes.rank; i++) added |= 1U << lap_axis(call, axes.size[i], rank);
    if (!lap_expect(call, __builtin_popcount(added) == axes.rank, "each axis once")) return;
    for (int axis = 0; axis < rank; axis++)
        if (added >> axis & 1) shape = lap_with_axis(call, shape, axis, 1);
    lap_onnx_give(call, lap_onnx_reshaped(call, first(call), shape));
}

static void transpose(lap_call *call) {
    lap_shape axes = lap_onnx_shape(call, "perm", LAP_NO_INPUT);
    for (int rank = axes.rank ? 0 : lap_onnx_input_shape(call, 0).rank; rank > 0;)
        axes.size[axes.rank++] = --rank;
    lap_onnx_give(call, LAP_SHARED(call, "aten::permute", first(call), lap_arg_integers(call, axes)));
}

static void expand(lap_call *call) {
    lap_shape old = lap_onnx_input_shape(call, 0), shape = lap_onnx_shape(call, NULL, 1);
    lap_expect(call, lap_broadcast_shapes(&old, &shape, &shape), "a shape that broadcasts with its input");
    lap_onnx_give(call, LAP_SHARED(call, "aten::expand", first(call), lap_arg_integers(call, shape)));
}

static void tile(lap_call *call) {
    lap_arg counts = lap_arg_integers(call, lap_onnx_shape(call, NULL, 1));
    lap_onnx_give(call, LAP_SHARED(call, "aten::repeat", first(call), counts));
}

static void concat(lap_call *call) {
    lap_arg list = lap_arg_list(call, call->args, call->count), *pieces = (lap_arg *)list.items;
    for (size_t i = 0; i < list.count; i++) pieces[i] = lap_onnx_requantized_piece(call, pieces[i]);
    lap_onnx_give(call,
                  LAP_SHARED(call, "aten::cat", list, lap_arg_integer(lap_onnx_integer(call, "axis", 0))));
}

static void triangle(lap_call *call) {
    const char *name = lap_onnx_integer(call, "upper", 1) ? "aten::triu" : "aten::tril";
    lap_onnx_give(call, LAP_SHARED(call, name, first(call), lap_arg_integer(lap_integer_arg(call, 1, 0))));
}

// Views the channels as [groups, rest], and puts them in the order [rest, groups].
static lap_arg interleave_channels(lap_call *call, lap_arg x, int64_t groups) {
    lap_shape shape = lap_shape_of(call, &x);
    x = lap_onnx_reshaped(call, x, LAP_SHAPE(shape.size[0], groups, -1, shape.size[2], shape.size[3]));
    return lap_onnx_reshaped(call, lap_onnx_transposed(call, x, 1, 2), shape);
}

// The variant moves depth to space. ATen has the order CRD, in which a channel's block is innermost.
static void shuffle(lap_call *call) {
    enum { DCR, CRD };
    lap_shape shape = lap_onnx_input_shape(call, 0);
    int64_t side = lap_onnx_integer(call, "blocksize", 0);
    bool reorders = lap_onnx_choice(call, "mode") == DCR;
    if (!lap_expect(call, shape.rank == 4 && side >= 1 && side <= INT16_MAX,
                    "images, and a block size from 1 to 32767"))
        return;
    lap_arg x = first(call);
    if (call->op->variant && reorders) x = interleave_channels(call, x, side * side);
    x = LAP_SHARED(call, call->op->variant ? "aten::pixel_shuffle" : "aten::pixel_unshuffle", x,
                   lap_arg_integer(side));
    lap_onnx_give(call, !call->op->variant && reorders ? interleave_channels(call, x, shape.size[1]) : x);
}

const lap_onnx_operator lap_onnx_shape_operators[] = {
    {"Concat", concat, .attributes = "axis"},
    {"DepthToSpace", shuffle, "blocksize mode=DCR|CRD", .variant = true, .moves_codes = true},
    {"Dropout", dropout, .attributes = "ratio seed"},
    {"Expand", expand, .moves_codes = true},
    {"Flatten", flatten, "axis", .moves_codes = true},
    {"Identity", identity, .attributes = ""},
    {"Reshape", reshape, "allowzero", .moves_codes = true},
    {"SpaceToDepth", shuffle, "blocksize mode=DCR|CRD", .moves_codes = true},
    {"Squeeze", squeeze, "axes", .moves_codes = true},
    {"Tile", tile, .moves_codes = true},
    {"Transpose", transpose, "perm", .moves_codes = true},
    {"Trilu", triangle, .attributes = "upper"},
    {"Unsqueeze", unsqueeze, "axes", .moves_codes = true},
    {0},
};
