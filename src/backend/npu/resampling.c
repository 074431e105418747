// The composites that shrink or resize an image: means and resizes. Their labels say what they compute, and
// their sizes come from the way that their nodes' operands lie in memory.
#include "backend/npu/translate.h"

// A node whose input lies in memory as [outer, from, inner], and its output as [outer, to, inner].
typedef struct lines {
    int64_t outer, from, to, inner;
} lines;

static lines lines_of(lap_translation *t, const lap_node *node) {
    const lap_value *x = &node->inputs[0], *y = &node->output;
    int last = x->shape.rank - 1;
    if (!lap_require(t, last >= 0 && y->shape.rank == x->shape.rank, LAP_STRANGE_LAYOUT)) return (lines){0};
    lines l = {1, x->shape.size[last], y->shape.size[last], 1};
    int64_t along = l.from > 1 ? x->stride[last] : y->stride[last], span = 1;
    bool alike = x->offset == 0 && y->offset == 0 && l.from > 0 && (l.to == 1 || y->stride[last] == along);
    for (int axis = 0; axis < last; axis++) {
        int64_t size = x->shape.size[axis], stride = x->stride[axis];
        if (size == 1) continue;
        *(stride < along ? &l.inner : &l.outer) *= size;
        alike = alike && stride > 0 &&
                (stride < along ? y->stride[axis] == stride : y->stride[axis] * l.from == stride * l.to);
        span += (size - 1) * stride;
    }
    int64_t elements = l.outer * l.from * l.inner;
    lap_require(t,
                alike && along == l.inner && span + (l.from - 1) * along == elements &&
                    (size_t)elements * sizeof(float) == x->storage->bytes,
                LAP_STRANGE_LAYOUT);
    return l;
}

// A value's whole storage.
static lap_value shaped(const lap_value *x, int64_t images, int64_t height, int64_t width, int64_t channels) {
    return (lap_value){x->storage,
                       LAP_F32,
                       LAP_SHAPE(images, height, width, channels),
                       {height * width * channels, width * channels, channels, 1},
                       0};
}

// The sum has the height and the width as one axis.
void lap_translate_mean(lap_translation *t, const lap_node *const *nodes) {
    const lap_value *x = &nodes[0]->inputs[0];
    lines l = lines_of(t, nodes[0]);
    if (!lap_require(t, !lap_activation(t), "its result is clamped to fewer than 256 codes")) return;
    const lap_shape *inside = lap_shape_inside(t, x->storage);
    bool is_image =
        inside && inside->rank == LAP_NPU_RANK && inside->size[0] == l.outer && inside->size[3] == l.inner;
    int64_t height = is_image ? inside->size[1] : 1;
    lap_npu_operator op = {LAP_NPU_MEAN, .input_count = 2,
                           .inputs = {lap_take(t, shaped(x, l.outer, height, l.from / height, l.inner))}};
    op.inputs[1] = lap_add_integers(t, (const int32_t[]){1, 2}, LAP_SHAPE(2));
    op.settings.keep_axes = true;
    lap_give_operator(t, op, shaped(&nodes[0]->output, l.outer, 1, 1, l.inner));
}

// Each axis starts with a gather of `taps` inputs for each output, and takes `axis_nodes` nodes.
static void resize(lap_translation *t, lap_npu_operator op, const lap_node *const *nodes, int axis_nodes,
                   int taps) {
    const lap_node *last = nodes[2 * axis_nodes - 1];
    lines w = lines_of(t, nodes[0]), h = lines_of(t, nodes[axis_nodes]);
    w.to /= taps;
    h.to /= taps;
    bool is_image =
        w.outer == h.outer * h.from && h.inner == w.to * w.inner && lines_of(t, last).inner == h.inner;
    if (!lap_require(t, is_image, LAP_STRANGE_LAYOUT)) return;
    op.input_count = 2;
    op.inputs[0] = lap_take(t, shaped(&nodes[0]->inputs[0], h.outer, h.from, w.from, w.inner));
    op.inputs[1] = lap_add_integers(t, (const int32_t[]){(int32_t)h.to, (int32_t)w.to}, LAP_SHAPE(2));
    lap_give_operator(t, op, shaped(&last->output, h.outer, h.to, w.to, w.inner));
}

void lap_translate_nearest(lap_translation *t, const lap_node *const *nodes) {
    resize(t, (lap_npu_operator){.op = LAP_NPU_NEAREST}, nodes, 1, 1);
}

void lap_translate_bilinear(lap_translation *t, const lap_node *const *nodes) {
    enum { AXIS_NODES = 3, TAPS = 2 };
    lap_quant_params from = lap_npu_quant_params(nodes[0]->inputs[0].storage), to = t->quant;
    bool shared = from.scale == to.scale && from.zero_point == to.zero_point && from.low >= to.low &&
                  from.high <= to.high;
    if (!lap_require(t, shared, "its input and its result have different scales or zero points")) return;
    lap_npu_operator op = {.op = LAP_NPU_BILINEAR};
    op.settings.resize.half_pixel =
        nodes[2 * AXIS_NODES - 1]->output.storage->composite == LAP_COMPOSITE_BILINEAR;
    op.settings.resize.align_corners = !op.settings.resize.half_pixel;
    resize(t, op, nodes, AXIS_NODES, TAPS);
}
