// The layers that the graph builds from operators on lines: means, and resizing one axis at a time.
#include <math.h>

#include "backend/npu/translate.h"
#include "base/arith.h"

#define SAME_WEIGHT 1e-4F

// A node whose input lies in memory as [outer, from, inner], and its output as [outer, to, inner].
typedef struct lines {
    int64_t outer, from, to, inner;
} lines;

static lines lines_of(lap_translation *t, const lap_node *node) {
    const lap_value *x = &node->inputs[0], *y = &node->output;
    int last = x->shape.rank - 1;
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

// (a sum over the height and the width as one axis, a scaling)
void lap_translate_mean(lap_translation *t, const lap_node *const *nodes) {
    const lap_value *x = &nodes[0]->inputs[0];
    lines l = lines_of(t, nodes[0]);
    lap_require(t, nodes[1]->beta == 0 && fabsf(nodes[1]->alpha * (float)l.from - 1) < 1e-6F,
                "it scales a sum");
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

// One axis of a resizing: output i is the sum over its taps of an input times a weight.
typedef struct resizing {
    lines lines;
    int64_t taps;
    const int32_t *index; // both [to, taps]
    const float *weight;  // NULL for one tap of weight 1
} resizing;

static resizing gathering(lap_translation *t, const lap_node *gather) {
    const lap_value *index = &gather->inputs[1];
    resizing r = {lines_of(t, gather), 1, index->storage->constant.data, NULL};
    int last = index->shape.rank - 1;
    bool listed = index->storage->kind == LAP_CONSTANT && r.index &&
                  index->storage->bytes == (size_t)r.lines.to * sizeof *r.index;
    lap_require(t, listed && (r.lines.to == 1 || index->stride[last] == 1),
                "its indices are not one constant list");
    return r;
}

// (a gather, a product with weights, a sum over the taps)
static resizing weighing(lap_translation *t, const lap_node *const *nodes) {
    resizing r = gathering(t, nodes[0]);
    lines sums = lines_of(t, nodes[2]);
    const lap_value *weight = &nodes[1]->inputs[1], *y = &nodes[1]->output;
    bool follows = nodes[1]->function == LAP_FN_MUL && sums.inner == r.lines.inner && sums.from &&
                   r.lines.to % sums.from == 0;
    r.weight = follows ? lap_constant_floats(weight) : NULL;
    follows = r.weight && !t->refusal && weight->storage->bytes == (size_t)r.lines.to * sizeof *r.weight;
    for (int axis = 0; follows && axis < y->shape.rank; axis++) {
        bool along = y->stride[axis] >= sums.inner && y->stride[axis] < sums.inner * r.lines.to;
        follows =
            y->shape.size[axis] == 1 || weight->stride[axis] * sums.inner == (along ? y->stride[axis] : 0);
    }
    if (!lap_require(t, follows, "it is no resizing")) return r;
    r.taps = sums.from;
    r.lines.to /= r.taps;
    return r;
}

// Whether the axis samples its input where TensorFlow Lite does.
static bool samples_alike(const resizing *r, bool align_corners, bool half_pixel) {
    int64_t from = r->lines.from, to = r->lines.to;
    float ratio = align_corners && to > 1 ? (float)(from - 1) / (float)(to - 1) : (float)from / (float)to;
    for (int64_t i = 0; i < to; i++) {
        float at = half_pixel ? ((float)i + 0.5F) * ratio - 0.5F : (float)i * ratio;
        at = fminf(fmaxf(r->weight ? at : floorf(at), 0), (float)(from - 1));
        float total = 0;
        for (int64_t tap = i * r->taps; tap < (i + 1) * r->taps; tap++) {
            float weight = r->weight ? r->weight[tap] : 1,
                  wanted = fmaxf(1 - fabsf((float)r->index[tap] - at), 0);
            bool repeats = tap > i * r->taps && r->index[tap] <= r->index[tap - 1];
            if (!(fabsf(weight - (repeats ? 0 : wanted)) <= SAME_WEIGHT)) return false;
            total += weight;
        }
        if (fabsf(total - 1) > SAME_WEIGHT) return false;
    }
    return true;
}

static void resize(lap_translation *t, lap_npu_operator op, const lap_value *x, const lap_value *y,
                   const resizing *across, const resizing *down) {
    const lines *w = &across->lines, *h = &down->lines;
    bool align = op.settings.resize.align_corners, half = op.settings.resize.half_pixel;
    if (!lap_require(t, h->inner == w->to * w->inner, LAP_STRANGE_LAYOUT)) return;
    lap_require(t, samples_alike(across, align, half) && samples_alike(down, align, half),
                "it samples its input at other places than TensorFlow Lite");
    op.input_count = 2;
    op.inputs[0] = lap_take(t, shaped(x, h->outer, h->from, w->from, w->inner));
    op.inputs[1] = lap_add_integers(t, (const int32_t[]){(int32_t)h->to, (int32_t)w->to}, LAP_SHAPE(2));
    lap_give_operator(t, op, shaped(y, h->outer, h->to, w->to, w->inner));
}

void lap_translate_nearest(lap_translation *t, const lap_node *const *nodes) {
    resizing across = gathering(t, nodes[0]), down = gathering(t, nodes[1]);
    resize(t, (lap_npu_operator){.op = LAP_NPU_NEAREST}, &nodes[0]->inputs[0], &nodes[1]->output, &across,
           &down);
}

void lap_translate_bilinear(lap_translation *t, const lap_node *const *nodes) {
    resizing across = weighing(t, nodes), down = weighing(t, nodes + 3);
    lap_levels from = nodes[0]->inputs[0].storage->levels, to = t->target->levels;
    bool shared = from.step == to.step && from.low >= to.low && from.high <= to.high &&
                  lap_zero_code(from) == lap_zero_code(to);
    if (!lap_require(t, shared, "its input and its result have different scales or zero points")) return;
    lap_npu_operator op = {.op = LAP_NPU_BILINEAR};
    op.settings.resize.half_pixel = samples_alike(&across, false, true) && samples_alike(&down, false, true);
    op.settings.resize.align_corners = !op.settings.resize.half_pixel;
    resize(t, op, &nodes[0]->inputs[0], &nodes[5]->output, &across, &down);
}
