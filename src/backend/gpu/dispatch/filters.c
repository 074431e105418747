#include "backend/gpu/dispatch/filters.h"

#include <string.h>

#include "backend/gpu/shaders/interface.h"
#include "backend/quantized.h"
#include "base/arith.h"

enum { QUAD = 4, LANES = QUAD * LAP_PANEL_QUADS, ROW_BYTES = LANES * sizeof(uint32_t) };

lap_filter_layout lap_filters_of(const lap_node *node) {
    const lap_value *weight = &node->inputs[1];
    lap_filter_layout f = {.is_matrix = node->op == LAP_OP_LINEAR,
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

// The bytes of one filter's codes.
static size_t terms_of(const lap_filter_layout *f) {
    return lap_round_up((size_t)f->size[1], QUAD) * (size_t)(f->size[2] * f->size[3] * f->size[4]);
}

size_t lap_filters_panel_bytes(const lap_filter_layout *f) {
    return (LAP_FILTER_HEADERS + terms_of(f) / QUAD) * ROW_BYTES;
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

// Leaves the padding in `terms` as it is.
static void read_terms(const lap_filter_layout *f, const lap_tensor *weights, int64_t filter, size_t first,
                       size_t count, const int64_t *places, float *terms) {
    lap_row_span span;
    if (f->is_matrix) {
        lap_tensor_span(weights, (size_t)filter, first, &span);
        lap_type_decode(weights->type, span.data, terms, LAP_MIN(count, (size_t)f->size[1] - first));
        return;
    }
    const float *data = (const float *)weights->data + f->offset + filter * f->stride[0];
    for (size_t i = f->is_depthwise ? (size_t)filter % QUAD : 0; i < count; i += f->is_depthwise ? QUAD : 1)
        if (places[i] >= 0) terms[i] = data[places[i]];
}

// The target may be uncached, so it is written in order and never read.
void lap_filters_pack_panel(const lap_filter_layout *f, const lap_storage *weights, size_t panel,
                            uint8_t *target) {
    const lap_quant_params *quant = &weights->quant;
    float scales[LANES] = {0};
    int32_t totals[LANES] = {0};
    for (size_t first = 0, all = terms_of(f); first < all; first += LAP_SPAN) {
        size_t count = LAP_MIN(all - first, LAP_SPAN);
        int64_t places[LAP_SPAN];
        int8_t rows[LAP_SPAN / QUAD][LANES][QUAD];
        locate_terms(f, first, count, places);
        for (size_t lane = 0; lane < LANES; lane++) {
            float terms[LAP_SPAN] = {0};
            int64_t filter = filter_in(f, panel * LANES + lane);
            if (filter >= 0) {
                read_terms(f, &weights->constant, filter, first, count, places, terms);
                scales[lane] = quant->scales ? quant->scales[filter] : quant->scale;
            }
            float inverse = scales[lane] > 0 ? 1 / scales[lane] : 0;
            for (size_t i = 0; i < count; i++) {
                int32_t code = lap_weight_code(terms[i] * inverse);
                rows[i / QUAD][lane][i % QUAD] = (int8_t)(code + f->shift);
                totals[lane] += code;
            }
        }
        memcpy(target + (LAP_FILTER_HEADERS + first / QUAD) * ROW_BYTES, rows, count / QUAD * ROW_BYTES);
    }
    memcpy(target, scales, ROW_BYTES);
    memcpy(target + ROW_BYTES, totals, ROW_BYTES);
}
