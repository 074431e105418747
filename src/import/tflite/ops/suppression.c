#include "import/tflite/ops/suppression.h"

#include <float.h>
#include <math.h>

enum { MAX_ROUNDS = 2000 };
enum { LOW, HIGH = 2, AREA = 4, ROWS }; // of the boxes

static lap_value part(lap_graph *g, lap_value boxes, int first) {
    return lap_slice(g, boxes, 0, first, first == AREA ? 1 : 2);
}

static lap_value area_of(lap_graph *g, lap_value low, lap_value high) {
    lap_value sides = lap_clamp(g, lap_binary(g, LAP_FN_SUB, high, low), 0, INFINITY);
    return lap_binary(g, LAP_FN_MUL, lap_slice(g, sides, 0, 0, 1), lap_slice(g, sides, 0, 1, 1));
}

lap_value lap_tfl_boxes(lap_graph *graph, lap_value low, lap_value high) {
    lap_value boxes = lap_temporary(graph, LAP_F32, LAP_SHAPE(ROWS, low.shape.size[1]));
    lap_copy_into(graph, part(graph, boxes, LOW), low);
    lap_copy_into(graph, part(graph, boxes, HIGH), high);
    // No union is then 0.
    lap_copy_into(graph, part(graph, boxes, AREA),
                  lap_clamp(graph, area_of(graph, low, high), FLT_MIN, INFINITY));
    return boxes;
}

// A box that is struck out has a score of minus infinity.
static lap_value keep_where(lap_call *call, lap_value condition, lap_value scores) {
    return lap_where(call->graph, condition, scores, lap_number(call, LAP_F32, -INFINITY));
}

static lap_value within(lap_call *call, const lap_tfl_suppression *s, lap_value lower, lap_value higher) {
    return lap_binary(call->graph, s->is_strict ? LAP_FN_LESS : LAP_FN_LESS_EQUAL, lower, higher);
}

static lap_value thresholded(lap_call *call, const lap_tfl_suppression *s, lap_value scores) {
    return keep_where(call, within(call, s, lap_number(call, LAP_F32, s->least_score), scores), scores);
}

// The scores [1, boxes] without the box at `index` and those that overlap it.
static lap_value strike_out(lap_call *call, const lap_tfl_suppression *s, lap_value scores, lap_value index) {
    lap_graph *g = call->graph;
    lap_value box = lap_gather(g, s->boxes, 1, index);
    lap_value low = lap_binary(g, LAP_FN_MAX, part(g, s->boxes, LOW), part(g, box, LOW));
    lap_value shared =
        area_of(g, low, lap_binary(g, LAP_FN_MIN, part(g, s->boxes, HIGH), part(g, box, HIGH)));
    lap_value both = lap_binary(g, LAP_FN_ADD, part(g, s->boxes, AREA), part(g, box, AREA));
    lap_value overlap = lap_binary(g, LAP_FN_DIV, shared, lap_binary(g, LAP_FN_SUB, both, shared));
    if (s->sigma > 0) {
        lap_value exponent = lap_affine(g, lap_binary(g, LAP_FN_MUL, overlap, overlap), -0.5F / s->sigma, 0);
        scores = thresholded(call, s, lap_binary(g, LAP_FN_MUL, scores, lap_unary(g, LAP_FN_EXP, exponent)));
    }
    scores = keep_where(call, within(call, s, overlap, lap_number(call, LAP_F32, s->overlap)), scores);
    lap_scatter(g, scores, 1, index, lap_number(call, LAP_F32, -INFINITY), false);
    return scores;
}

// Counts a pick of the group, and strikes out all its scores if that has filled it.
static lap_value count_pick(lap_call *call, int64_t most, lap_value counts, lap_value group,
                            lap_value scores) {
    lap_scatter(call->graph, counts, 0, group, lap_number(call, LAP_I32, 1), true);
    lap_value count = lap_gather(call->graph, counts, 0, group);
    return keep_where(call, lap_with_number(call, LAP_FN_LESS, count, (double)most), scores);
}

// A round reads the best score of each group and the boxes of one, and never all the scores.
lap_tfl_picks lap_tfl_suppress(lap_call *call, lap_tfl_suppression settings) {
    const lap_tfl_suppression *s = &settings;
    lap_graph *g = call->graph;
    if (!lap_expect(call, s->rounds >= 1 && s->rounds <= MAX_ROUNDS, "from 1 to 2000 detections"))
        return (lap_tfl_picks){0};
    lap_shape shape = LAP_SHAPE(1, s->rounds);
    lap_tfl_picks found = {.boxes = lap_temporary(g, LAP_I32, shape),
                           .groups = lap_tfl_zeros(call, LAP_I32, shape),
                           .scores = lap_temporary(g, LAP_F32, shape)};
    bool is_limited = s->most_in_group < s->rounds, is_grouped = is_limited || s->scores.shape.size[0] > 1;
    lap_value all = thresholded(call, s, s->scores), scores = all, group = {0};
    lap_value best = lap_reduce(g, LAP_REDUCE_MAX, all, 1), counts = lap_tfl_zeros(call, LAP_I32, best.shape);
    for (int64_t i = 0; i < s->rounds && lap_spend(call->importer, 1); i++) {
        if (is_grouped) {
            group = lap_reduce(g, LAP_REDUCE_ARGMAX, best, 0);
            scores = lap_gather(g, all, 0, group);
            lap_copy_into(g, lap_slice(g, found.groups, 1, i, 1), group);
        }
        lap_value index = lap_reduce(g, LAP_REDUCE_ARGMAX, scores, 1);
        lap_copy_into(g, lap_slice(g, found.boxes, 1, i, 1), index);
        lap_copy_into(g, lap_slice(g, found.scores, 1, i, 1), lap_gather(g, scores, 1, index));
        scores = strike_out(call, s, scores, index);
        if (!is_grouped) continue;
        if (is_limited) scores = count_pick(call, s->most_in_group, counts, group, scores);
        lap_scatter(g, all, 0, group, scores, false);
        lap_scatter(g, best, 0, group, lap_reduce(g, LAP_REDUCE_MAX, scores, 1), false);
    }
    found.is_found = lap_binary(g, LAP_FN_LESS, lap_number(call, LAP_F32, -INFINITY), found.scores);
    found.count = lap_reduce(g, LAP_REDUCE_SUM, found.is_found, 1);
    return found;
}
