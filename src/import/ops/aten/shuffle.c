// Moves pixels between channels and space.
#include "import/ops/aten/layer.h"

static void shuffle(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_shape shape = x.value.shape;
    int64_t r = lap_integer_arg(call, 1, 1);
    if (!lap_expect(call, shape.rank >= 3 && r >= 1 && r <= INT16_MAX,
                    "images [..., C, H, W] and a factor from 1 to 32767"))
        return;
    int64_t images = lap_elements_between(&shape, 0, shape.rank - 3), *size = &shape.size[shape.rank - 3];
    lap_value y;
    if (call->op->variant) {
        if (!lap_expect(call, size[0] % (r * r) == 0, "channels that the square of its factor divides"))
            return;
        size[0] /= r * r;
        y = lap_reshape(graph, x.value, LAP_SHAPE(images, size[0], r, r, size[1], size[2]));
        y = lap_permute(graph, y, (int[]){0, 1, 4, 2, 5, 3});
        size[1] *= r;
        size[2] *= r;
    } else {
        if (!lap_expect(call, size[1] % r == 0 && size[2] % r == 0,
                        "a height and a width that its factor divides"))
            return;
        size[1] /= r;
        size[2] /= r;
        y = lap_reshape(graph, x.value, LAP_SHAPE(images, size[0], size[1], r, size[2], r));
        y = lap_permute(graph, y, (int[]){0, 1, 3, 5, 2, 4});
        size[0] = lap_elements_between(&y.shape, 1, 4);
    }
    lap_give(call, x.dtype, lap_reshape(graph, y, shape));
}

const lap_operator lap_shuffle_operators[] = {
    {"aten::pixel_shuffle", shuffle, true},
    {"aten::pixel_unshuffle", shuffle, false},
    {0},
};
