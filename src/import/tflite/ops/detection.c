// The end of an SSD detector: decoding boxes against their anchors, and non-maximum suppression.
//
// Suppression is unrolled into a round for each detection, which picks the best box that is left and strikes
// out those that overlap it. So the graph serves every picture, on any device.
#include <math.h>

#include "base/arith.h"
#include "format/flexbuffer.h"
#include "import/tflite/node.h"

enum { MAX_DETECTIONS = 2000, DEFAULT_PER_CLASS = 100 };

typedef struct suppression {
    lap_value boxes;  // [5, boxes]: top, left, bottom, right and area
    lap_value scores; // [groups, boxes], and minus infinity for what is struck out. Groups do not meet
    float overlap;    // a larger intersection over union strikes a box out
    int64_t rounds, most_in_group;
} suppression;

// Each is [1, rounds]. A round that found nothing has a score of minus infinity.
typedef struct picks {
    lap_value boxes, groups, scores;
} picks;

static lap_value rows(lap_graph *g, lap_value x, int64_t first, int64_t count) {
    return lap_slice(g, x, 0, first, count);
}

static lap_value area_of(lap_graph *g, lap_value low, lap_value high) {
    lap_value sides = lap_clamp(g, lap_binary(g, LAP_FN_SUB, high, low), 0, INFINITY);
    return lap_binary(g, LAP_FN_MUL, rows(g, sides, 0, 1), rows(g, sides, 1, 1));
}

// The scores [1, boxes] without the box at `index` and those that overlap it.
static lap_value strike_out(lap_call *call, const suppression *s, lap_value scores, lap_value index) {
    lap_graph *g = call->graph;
    lap_value box = lap_gather(g, s->boxes, 1, index), gone = lap_number(call, LAP_F32, -INFINITY);
    lap_value shared = area_of(g, lap_binary(g, LAP_FN_MAX, rows(g, s->boxes, 0, 2), rows(g, box, 0, 2)),
                               lap_binary(g, LAP_FN_MIN, rows(g, s->boxes, 2, 2), rows(g, box, 2, 2)));
    lap_value both = lap_binary(g, LAP_FN_ADD, rows(g, s->boxes, 4, 1), rows(g, box, 4, 1));
    lap_value allowed = lap_affine(g, lap_binary(g, LAP_FN_SUB, both, shared), s->overlap, 0);
    scores = lap_where(g, lap_binary(g, LAP_FN_LESS, allowed, shared), gone, scores);
    lap_scatter(g, scores, 1, index, gone, false);
    return scores;
}

static lap_value filled(lap_call *call, lap_type type, double number, lap_shape shape) {
    return lap_copy(call->graph, lap_expand(call->graph, lap_number(call, type, number), shape));
}

// A round reads the best score of each group and the boxes of one, and never all the scores.
static picks suppress(lap_call *call, suppression s) {
    lap_graph *g = call->graph;
    lap_shape shape = LAP_SHAPE(1, s.rounds);
    picks found = {lap_temporary(g, LAP_I32, shape), filled(call, LAP_I32, 0, shape),
                   lap_temporary(g, LAP_F32, shape)};
    bool is_grouped = s.scores.shape.size[0] > 1 || s.most_in_group < s.rounds;
    lap_value best = lap_reduce(g, LAP_REDUCE_MAX, s.scores, 1), group = {0}, scores = s.scores;
    lap_value counts = filled(call, LAP_I32, 0, best.shape);
    for (int64_t i = 0; i < s.rounds && lap_spend(call->importer, 1); i++) {
        if (is_grouped) {
            group = lap_reduce(g, LAP_REDUCE_ARGMAX, best, 0);
            scores = lap_gather(g, s.scores, 0, group);
            lap_copy_into(g, lap_slice(g, found.groups, 1, i, 1), group);
        }
        lap_value index = lap_reduce(g, LAP_REDUCE_ARGMAX, scores, 1);
        lap_copy_into(g, lap_slice(g, found.boxes, 1, i, 1), index);
        lap_copy_into(g, lap_slice(g, found.scores, 1, i, 1), lap_gather(g, scores, 1, index));
        scores = strike_out(call, &s, scores, index);
        if (!is_grouped) continue;
        if (s.most_in_group < s.rounds) {
            lap_scatter(g, counts, 0, group, lap_number(call, LAP_I32, 1), true);
            lap_value has_room =
                lap_with_number(call, LAP_FN_LESS, lap_gather(g, counts, 0, group), (double)s.most_in_group);
            scores = lap_where(g, has_room, scores, lap_number(call, LAP_F32, -INFINITY));
        }
        lap_scatter(g, s.scores, 0, group, scores, false);
        lap_scatter(g, best, 0, group, lap_reduce(g, LAP_REDUCE_MAX, scores, 1), false);
    }
    return found;
}

static double setting(lap_tfl_node *node, const char *key, double fallback) {
    double number = lap_flex_number(node->op->custom_options, key, fallback);
    if (!isnan(number)) return number;
    lap_import_fail(node->call.importer, LAP_ERROR_FORMAT, "the file is damaged: %s lacks the number %s",
                    node->kind->name, key);
    return 1;
}

// From 1 up. What is larger than any limit stays so.
static int64_t count_setting(lap_tfl_node *node, const char *key, double fallback) {
    double number = setting(node, key, fallback);
    return lap_expect(&node->call, number >= 1, "counts from 1") ? (int64_t)fmin(number, INT32_MAX) : 1;
}

// Both inputs have a centre and a size, y before x. The first's are relative to its anchor's.
static lap_value decode_boxes(lap_tfl_node *node, lap_value codes, lap_value anchors) {
    static const char *const keys[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    float *scales = lap_draft(call, LAP_F32, LAP_SHAPE(4, 1));
    for (int i = 0; scales && i < 4; i++) scales[i] = (float)setting(node, keys[i], NAN);
    codes = lap_copy(g, rows(g, lap_transpose(g, codes, 0, 1), 0, 4));
    codes = lap_binary(g, LAP_FN_DIV, codes, lap_keep(call, LAP_F32, LAP_SHAPE(4, 1), scales));
    anchors = lap_copy(g, lap_transpose(g, anchors, 0, 1));
    lap_value sizes = rows(g, anchors, 2, 2), shifts = lap_binary(g, LAP_FN_MUL, rows(g, codes, 0, 2), sizes);
    lap_value centres = lap_binary(g, LAP_FN_ADD, shifts, rows(g, anchors, 0, 2));
    lap_value halves = lap_binary(g, LAP_FN_MUL, lap_unary(g, LAP_FN_EXP, rows(g, codes, 2, 2)),
                                  lap_affine(g, sizes, 0.5F, 0));
    lap_value low = lap_binary(g, LAP_FN_SUB, centres, halves),
              high = lap_binary(g, LAP_FN_ADD, centres, halves);
    lap_value boxes = lap_temporary(g, LAP_F32, LAP_SHAPE(5, codes.shape.size[1]));
    lap_copy_into(g, rows(g, boxes, 0, 2), low);
    lap_copy_into(g, rows(g, boxes, 2, 2), high);
    lap_copy_into(g, rows(g, boxes, 4, 1), area_of(g, low, high));
    return boxes;
}

// `classes` and `scores` are [rounds, n], with n at most `each`. Results are zeros where nothing was found.
static void give_detections(lap_tfl_node *node, const suppression *s, const picks *found, lap_value classes,
                            lap_value scores, int64_t each) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value is_found = lap_binary(g, LAP_FN_LESS, lap_number(call, LAP_F32, -INFINITY), found->scores);
    lap_value corners = lap_transpose(g, lap_gather(g, rows(g, s->boxes, 0, 4), 1, found->boxes), 0, 1);
    const lap_value parts[] = {lap_add_axis(call, corners, 1),
                               lap_add_axis(call, lap_convert(g, classes, LAP_F32), 2),
                               lap_add_axis(call, scores, 2)};
    for (size_t i = 0; i < LAP_COUNT(parts); i++) {
        int64_t width = i == 0 ? 4 : 1, count = s->rounds * each;
        lap_value y = filled(call, LAP_F32, 0, LAP_SHAPE(s->rounds, each, width));
        lap_copy_into(
            g, lap_slice(g, y, 1, 0, scores.shape.size[1]),
            lap_where(g, lap_along_axis(call, is_found, 0, 3), parts[i], lap_number(call, LAP_F32, 0)));
        lap_tfl_give(node, lap_reshape(g, y, i == 0 ? LAP_SHAPE(1, count, 4) : LAP_SHAPE(1, count)));
    }
    lap_tfl_give(node,
                 lap_flattened(call, lap_reduce(g, LAP_REDUCE_SUM, lap_convert(g, is_found, LAP_F32), 1)));
}

// (codes of boxes [1, n, 4 or more], scores [1, n, classes], anchors [n, 4]) -> boxes, classes, scores and
// their count. The scores may start with one for the background. Regular suppression treats each class
// apart. The fast kind goes by each box's best class, and then gives its best few.
static void post_process(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value codes = lap_tfl_value(node, 0), all = lap_tfl_value(node, 1), anchors = lap_tfl_value(node, 2);
    int64_t count = anchors.shape.size[0], classes = count_setting(node, "num_classes", NAN);
    int64_t background = all.shape.size[2] - classes;
    int64_t each = count_setting(node, "max_classes_per_detection", 1);
    bool is_regular = setting(node, "use_regular_nms", 0) != 0;
    suppression s = {.overlap = (float)setting(node, "nms_iou_threshold", NAN),
                     .rounds = count_setting(node, "max_detections", NAN)};
    s.most_in_group = is_regular ? count_setting(node, "detections_per_class", DEFAULT_PER_CLASS) : s.rounds;
    lap_expect(call, s.rounds <= MAX_DETECTIONS, "at most 2000 detections");
    lap_expect(call, !is_regular || each == 1, "one class for each detection of regular suppression");
    if (!lap_expect(call,
                    lap_shape_equal(&codes.shape, &LAP_SHAPE(1, count, codes.shape.size[2])) &&
                        lap_shape_equal(&all.shape, &LAP_SHAPE(1, count, classes + background)) &&
                        lap_shape_equal(&anchors.shape, &LAP_SHAPE(count, 4)) &&
                        (background == 0 || background == 1),
                    "one picture, with a box and the scores of its classes for each anchor"))
        return;
    s.boxes = decode_boxes(node, lap_drop_axis(call, codes, 0), anchors);
    all = lap_slice(g, lap_drop_axis(call, all, 0), 1, background, classes);
    s.scores =
        lap_contiguous(g, lap_transpose(g, is_regular ? all : lap_reduce(g, LAP_REDUCE_MAX, all, 1), 0, 1));
    lap_value least = lap_number(call, LAP_F32, setting(node, "nms_score_threshold", 0));
    s.scores = lap_where(g, lap_binary(g, LAP_FN_LESS_EQUAL, least, s.scores), s.scores,
                         lap_number(call, LAP_F32, -INFINITY));
    picks found = suppress(call, s);
    if (is_regular) {
        give_detections(node, &s, &found, lap_transpose(g, found.groups, 0, 1),
                        lap_transpose(g, found.scores, 0, 1), 1);
        return;
    }
    lap_value picked = lap_gather(g, all, 0, lap_transpose(g, found.boxes, 0, 1));
    lap_value best = each == 1 ? lap_reduce(g, LAP_REDUCE_ARGMAX, picked, 1)
                               : lap_slice(g, lap_argsort(g, picked, 1, true), 1, 0, LAP_MIN(each, classes));
    give_detections(node, &s, &found, best, lap_gather(g, picked, 1, best), each);
}

const lap_tfl_kind lap_tfl_detection_kinds[] = {
    {"TFLite_Detection_PostProcess", post_process, .is_custom = true},
    {0},
};
