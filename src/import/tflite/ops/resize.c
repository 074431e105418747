// Resizing images: (x, the new height and width). Where LiteRT places its samples as PyTorch does, the shared
// lowerings serve, whose results an NPU recognises.
#include <math.h>

#include "base/arith.h"
#include "import/ops/aten/resampling.h"
#include "import/tflite/ops/image.h"

enum { MAX_SIZE = 1 << 24, FIXED_ONE = 1 << 10 };

typedef struct resizing {
    lap_arg x;
    lap_shape sizes;
    bool aligns_corners, has_half_pixels;
} resizing;

// Output i of an axis samples the input at i * step + start.
typedef struct sampling {
    int64_t from, to;
    float step, start;
} sampling;

static bool read_resizing(lap_tfl_node *node, int first_option, resizing *r) {
    *r = (resizing){lap_tfl_image(node, 0, 2), lap_tfl_sizes(node, 1), lap_tfl_byte(node, first_option),
                    lap_tfl_byte(node, first_option + 1)};
    bool valid = r->sizes.rank == 2;
    for (int i = 0; i < 2; i++) {
        int64_t from = r->x.typed.value.shape.size[2 + i], to = r->sizes.size[i];
        valid &= LAP_MIN(from, to) >= 1 && LAP_MAX(from, to) <= MAX_SIZE;
    }
    return lap_expect(&node->call, valid, "a height and a width from 1 to 16777216") &&
           lap_spend(node->call.importer, (uint64_t)(r->sizes.size[0] + r->sizes.size[1]));
}

static sampling sampling_of(const resizing *r, int axis) {
    sampling s = {r->x.typed.value.shape.size[axis], .to = r->sizes.size[axis - 2]};
    int64_t ends = r->aligns_corners && s.to > 1;
    s.step = (float)(s.from - ends) / (float)(s.to - ends);
    s.start = r->has_half_pixels ? s.step / 2 - 0.5F : 0;
    return s;
}

static int32_t clamped(const sampling *s, float place) {
    return (int32_t)fminf(fmaxf(place, 0), (float)(s->from - 1));
}

static int32_t nearest_input(const resizing *r, const sampling *s, int64_t output) {
    float place = ((float)output + (r->has_half_pixels ? 0.5F : 0)) * s->step;
    return clamped(s, r->aligns_corners ? roundf(place) : place);
}

static void nearest(lap_tfl_node *node) {
    lap_call *call = &node->call;
    resizing r;
    if (!read_resizing(node, 0, &r)) return;
    const resizing plain = {r.x, .sizes = r.sizes};
    lap_value indices[2], y = r.x.typed.value;
    bool is_plain = true;
    for (int axis = 2; axis < 4; axis++) {
        sampling s = sampling_of(&r, axis), other = sampling_of(&plain, axis);
        int32_t *index = lap_draft(call, LAP_I32, LAP_SHAPE(s.to));
        for (int64_t i = 0; index && i < s.to; i++) {
            index[i] = nearest_input(&r, &s, i);
            is_plain &= index[i] == nearest_input(&plain, &other, i);
        }
        indices[axis - 2] = lap_keep(call, LAP_I32, LAP_SHAPE(s.to), index);
    }
    lap_tfl_give_image(
        node, is_plain ? LAP_TFL_ATEN(node, "aten::upsample_nearest2d", r.x, lap_arg_integers(call, r.sizes))
                       : lap_select(call, lap_select(call, y, 3, indices[1]), 2, indices[0]));
}

static lap_value interpolated(lap_call *call, lap_value x, int axis, const sampling *s) {
    lap_shape shape = LAP_SHAPE(s->to, 2);
    int32_t *index = lap_draft(call, LAP_I32, shape);
    float *weight = lap_draft(call, LAP_F32, shape);
    for (int64_t i = 0; index && weight && i < s->to; i++) {
        float place = (float)i * s->step + s->start;
        index[2 * i] = clamped(s, place);
        index[2 * i + 1] = clamped(s, ceilf(place));
        weight[2 * i + 1] = place - floorf(place);
        weight[2 * i] = 1 - weight[2 * i + 1];
    }
    return lap_apply_taps(call, x, axis, lap_keep(call, LAP_I32, shape, index),
                          lap_keep(call, LAP_F32, shape, weight));
}

// For signed codes, LiteRT's reference places its samples with 10 bits after the point.
static sampling in_fixed_point(sampling s, bool has_half_pixels) {
    float step = roundf(s.step * FIXED_ONE);
    s.step = step / FIXED_ONE;
    if (has_half_pixels) s.start = floorf(step / 2) / FIXED_ONE - 0.5F;
    return s;
}

static void bilinear(lap_tfl_node *node) {
    lap_call *call = &node->call;
    resizing r;
    if (!read_resizing(node, 2, &r) || !lap_expect(call, !r.aligns_corners || !r.has_half_pixels,
                                                   "aligned corners or half pixels, not both"))
        return;
    lap_tflite_type type = lap_tfl_declared_input(node, 0)->type;
    bool is_fixed = type == LAP_TFLITE_I8 || type == LAP_TFLITE_I16;
    bool is_shared = r.aligns_corners || r.has_half_pixels;
    sampling axes[2];
    for (int i = 0; i < 2; i++) {
        sampling exact = sampling_of(&r, 2 + i);
        axes[i] = is_fixed ? in_fixed_point(exact, r.has_half_pixels) : exact;
        is_shared &= exact.from == 1 || (axes[i].step == exact.step && axes[i].start == exact.start);
    }
    lap_tfl_give_image(
        node, is_shared ? LAP_TFL_ATEN(node, "aten::upsample_bilinear2d", r.x,
                                       lap_arg_integers(call, r.sizes), lap_arg_integer(r.aligns_corners))
                        : interpolated(call, interpolated(call, r.x.typed.value, 3, &axes[1]), 2, &axes[0]));
}

const lap_tfl_kind lap_tfl_resize_kinds[] = {
    {"RESIZE_BILINEAR", bilinear, .options = 15},
    {"RESIZE_NEAREST_NEIGHBOR", nearest, LAP_TFL_MOVES, .options = 74},
    {0},
};
