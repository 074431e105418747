#include "backend/gpu/dispatch/filters.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "backend/gpu/shaders/interface.h"
#include "backend/quantized.h"
#include "base/arith.h"
#include "tensor/half.h"

enum { QUAD = 4, LANES = QUAD * LAP_PANEL_QUADS, ROW_BYTES = LANES * sizeof(uint32_t) };

lap_filter_layout lap_filters_of(const lap_node *node) {
    const lap_value *weight = &node->inputs[1];
    lap_filter_layout f = {.is_matrix = node->op == LAP_OP_LINEAR,
                           .is_f16 = !weight->storage->quant.scale,
                           .shift = lap_weight_shift(&weight->storage->quant),
                           .offset = weight->offset};
    for (int axis = 0; axis < (int)LAP_COUNT(f.size); axis++) {
        f.size[axis] = axis < weight->shape.rank ? weight->shape.size[axis] : 1;
        f.stride[axis] = axis < weight->shape.rank ? weight->stride[axis] : 0;
    }
    f.groups = f.is_matrix ? 1 : node->convolution.groups;
    f.is_depthwise = f.size[1] == 1 && f.size[0] == f.groups && f.groups % QUAD == 0;
    if (f.is_depthwise) f.groups /= QUAD;
    return f;
}

static size_t group_quads(const lap_filter_layout *f) {
    return lap_div_up((size_t)(f->size[0] / f->groups), QUAD);
}

size_t lap_filters_quads(const lap_filter_layout *f) {
    return (size_t)f->groups * group_quads(f);
}

// Of one filter, with its padding.
static size_t terms_of(const lap_filter_layout *f) {
    return lap_round_up((size_t)f->size[1], QUAD) * (size_t)(f->size[2] * f->size[3] * f->size[4]);
}

static size_t word_terms(const lap_filter_layout *f) {
    return f->is_f16 ? 2 : QUAD;
}

size_t lap_filters_panel_bytes(const lap_filter_layout *f) {
    return (LAP_FILTER_HEADERS + terms_of(f) / word_terms(f)) * ROW_BYTES;
}

size_t lap_filters_bytes(const lap_filter_layout *f) {
    return lap_div_up(lap_filters_quads(f), LAP_PANEL_QUADS) * lap_filters_panel_bytes(f);
}

// The filter in a lane, counted over all panels; or -1.
static int64_t filter_in(const lap_filter_layout *f, size_t lane) {
    int64_t padded = (int64_t)group_quads(f) * QUAD, width = f->size[0] / f->groups;
    int64_t group = (int64_t)lane / padded, own = (int64_t)lane % padded;
    return group < f->groups && own < width ? group * width + own : -1;
}

// Where some terms lie within a filter; -1 for padding.
static void locate_terms(const lap_filter_layout *f, size_t first, size_t count, int64_t *places) {
    int64_t padded = (int64_t)lap_round_up((size_t)f->size[1], QUAD);
    for (size_t i = 0; i < count; i++) {
        int64_t tap = (int64_t)(first + i) / padded, channel = (int64_t)(first + i) % padded;
        int64_t place = f->is_depthwise ? 0 : channel * f->stride[1];
        for (int axis = LAP_COUNT(f->size) - 1; axis > 1; tap /= f->size[axis--])
            place += tap % f->size[axis] * f->stride[axis];
        places[i] = f->is_depthwise || channel < f->size[1] ? place : -1;
    }
}

// Up to LAP_SPAN terms of each filter of a panel.
typedef struct stretch {
    size_t panel, first, count;
    int64_t places[LAP_SPAN];
} stretch;

// Goes on to the next one. False after the last.
static bool advance(const lap_filter_layout *f, stretch *s) {
    s->first += s->count;
    s->count = LAP_MIN(terms_of(f) - s->first, LAP_SPAN);
    locate_terms(f, s->first, s->count, s->places);
    return s->count != 0;
}

static void read_terms(const lap_filter_layout *f, const lap_tensor *weights, const stretch *s, size_t lane,
                       float *terms) {
    int64_t filter = filter_in(f, s->panel * LANES + lane);
    memset(terms, 0, s->count * sizeof *terms);
    if (filter < 0) return;
    if (f->is_matrix) {
        lap_row_span span;
        lap_tensor_span(weights, (size_t)filter, s->first, &span);
        lap_type_decode(weights->type, span.data, terms, LAP_MIN(s->count, (size_t)f->size[1] - s->first));
        return;
    }
    const float *data = (const float *)weights->data + f->offset + filter * f->stride[0];
    for (size_t i = f->is_depthwise ? lane % QUAD : 0; i < s->count; i += f->is_depthwise ? QUAD : 1)
        if (s->places[i] >= 0) terms[i] = data[s->places[i]];
}

static void find_scales(const lap_filter_layout *f, const lap_storage *weights, size_t panel, float *scales) {
    const lap_quant_params *quant = &weights->quant;
    float largest[LANES] = {0}, terms[LAP_SPAN];
    for (stretch s = {.panel = panel}; f->is_f16 && advance(f, &s);)
        for (size_t lane = 0; lane < LANES; lane++) {
            read_terms(f, &weights->constant, &s, lane, terms);
            for (size_t i = 0; i < s.count; i++) largest[lane] = LAP_MAX(fabsf(terms[i]), largest[lane]);
        }
    for (size_t lane = 0; lane < LANES; lane++) {
        int64_t filter = filter_in(f, panel * LANES + lane);
        int exponent;
        frexpf(fminf(fmaxf(largest[lane], FLT_MIN), FLT_MAX / 4), &exponent);
        scales[lane] = f->is_f16                      ? ldexpf(1, exponent)
                       : quant->scales && filter >= 0 ? quant->scales[filter]
                                                      : quant->scale;
    }
}

// The target may be uncached, so it is written in whole rows and never read.
void lap_filters_pack_panel(const lap_filter_layout *f, const lap_storage *weights, size_t panel,
                            uint8_t *target) {
    float scales[LANES], terms[LAP_SPAN];
    int32_t totals[LANES] = {0};
    union {
        int8_t codes[LAP_SPAN / QUAD][LANES][QUAD];
        uint16_t halves[LAP_SPAN / 2][LANES][2];
    } rows;
    find_scales(f, weights, panel, scales);
    for (stretch s = {.panel = panel}; advance(f, &s);) {
        for (size_t lane = 0; lane < LANES; lane++) {
            float inverse = scales[lane] > 0 ? 1 / scales[lane] : 0;
            read_terms(f, &weights->constant, &s, lane, terms);
            for (size_t i = 0; f->is_f16 && i < s.count; i++)
                rows.halves[i / 2][lane][i % 2] = lap_f16_from_float(terms[i] * inverse);
            for (size_t i = 0; !f->is_f16 && i < s.count; i++) {
                int32_t code = lap_weight_code(terms[i] * inverse);
                rows.codes[i / QUAD][lane][i % QUAD] = (int8_t)(code + f->shift);
                totals[lane] += code;
            }
        }
        memcpy(target + (LAP_FILTER_HEADERS + s.first / word_terms(f)) * ROW_BYTES, &rows,
               s.count / word_terms(f) * ROW_BYTES);
    }
    memcpy(target, scales, ROW_BYTES);
    memcpy(target + ROW_BYTES, totals, ROW_BYTES);
}
