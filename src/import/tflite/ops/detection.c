// The ends of detectors: decoding boxes against their anchors, and picking the best that do not overlap.
#include <math.h>

#include "base/arith.h"
#include "format/flexbuffer.h"
#include "import/tflite/ops/suppression.h"

enum { DEFAULT_PER_CLASS = 100 };

static lap_value rows(lap_graph *g, lap_value x, int64_t first, int64_t count) {
    return lap_slice(g, x, 0, first, count);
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
    return lap_tfl_boxes(g, low, high);
}

// `classes` and `scores` are [rounds, n], with n at most `each`. Results are zeros where nothing was found.
static void give_detections(lap_tfl_node *node, const lap_tfl_suppression *s, const lap_tfl_picks *found,
                            lap_value classes, lap_value scores, int64_t each) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value corners = lap_transpose(g, lap_gather(g, rows(g, s->boxes, 0, 4), 1, found->boxes), 0, 1);
    const lap_value parts[] = {lap_add_axis(call, corners, 1),
                               lap_add_axis(call, lap_convert(g, classes, LAP_F32), 2),
                               lap_add_axis(call, scores, 2)};
    for (size_t i = 0; i < LAP_COUNT(parts); i++) {
        int64_t width = i == 0 ? 4 : 1, count = s->rounds * each;
        lap_value y = lap_tfl_zeros(call, LAP_F32, LAP_SHAPE(s->rounds, each, width));
        lap_copy_into(g, lap_slice(g, y, 1, 0, scores.shape.size[1]),
                      lap_where(g, lap_along_axis(call, found->is_found, 0, 3), parts[i],
                                lap_number(call, LAP_F32, 0)));
        lap_tfl_give(node, lap_reshape(g, y, i == 0 ? LAP_SHAPE(1, count, 4) : LAP_SHAPE(1, count)));
    }
    lap_tfl_give(node, lap_flattened(call, lap_convert(g, found->count, LAP_F32)));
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
    lap_tfl_suppression s = {.overlap = (float)setting(node, "nms_iou_threshold", NAN),
                             .rounds = count_setting(node, "max_detections", NAN)};
    s.most_in_group = is_regular ? count_setting(node, "detections_per_class", DEFAULT_PER_CLASS) : s.rounds;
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
    s.least_score = (float)setting(node, "nms_score_threshold", 0);
    lap_tfl_picks found = lap_tfl_suppress(call, s);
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

// (boxes [n, 4], scores, the most to pick, overlap, threshold of the scores[, sigma]) -> indices[, scores]
// and their count. A box is any two opposite corners.
static void select_boxes(lap_tfl_node *node) {
    enum { BOXES, SCORES, ROUNDS, OVERLAP, THRESHOLD, SIGMA };
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value corners = lap_copy(g, lap_transpose(g, lap_tfl_value(node, BOXES), 0, 1));
    if (!lap_expect(call, corners.shape.rank == 2 && corners.shape.size[0] == 4, "boxes of four numbers"))
        return;
    lap_value a = rows(g, corners, 0, 2), b = rows(g, corners, 2, 2);
    lap_tfl_suppression s = {
        .boxes = lap_tfl_boxes(g, lap_binary(g, LAP_FN_MIN, a, b), lap_binary(g, LAP_FN_MAX, a, b)),
        .scores = lap_reshape(g, lap_tfl_value(node, SCORES), LAP_SHAPE(1, corners.shape.size[1])),
        .least_score = (float)lap_real_arg(call, THRESHOLD, 0),
        .overlap = (float)lap_real_arg(call, OVERLAP, 0),
        .is_strict = true,
        .sigma = (float)lap_real_arg(call, SIGMA, 0),
        .rounds = lap_integer_arg(call, ROUNDS, 0)};
    s.most_in_group = s.rounds;
    lap_tfl_picks found = lap_tfl_suppress(call, s);
    const lap_value lists[] = {found.boxes, found.scores};
    for (int i = 0; i < 1 + lap_has_arg(call, SIGMA); i++)
        lap_tfl_give(node, lap_flattened(call, lap_where(g, found.is_found, lists[i],
                                                         lap_number(call, lists[i].type, 0))));
    lap_tfl_give(node, lap_reshape(g, found.count, (lap_shape){0}));
}

const lap_tfl_kind lap_tfl_detection_kinds[] = {
    {"NON_MAX_SUPPRESSION_V4", .lower = select_boxes},
    {"NON_MAX_SUPPRESSION_V5", .lower = select_boxes},
    {"TFLite_Detection_PostProcess", post_process, .is_custom = true},
    {0},
};
