// Non-maximum suppression. The size of its result depends on the boxes, so like NonZero it is decided at
// import, from the elements of this run.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "import/onnx/node.h"

enum { BOXES, SCORES, MOST, OVERLAP, LEAST_SCORE };
enum { CORNERS = 4, PICK_FIELDS = 3, PAIRS_A_UNIT = 16 };

typedef struct candidate {
    float score, low[2], high[2];
    int32_t box;
} candidate;

typedef struct suppression {
    int64_t most;
    float overlap, least_score;
    bool has_centers;
    LAP_LIST(int32_t) picks; // the image, class and box of each
} suppression;

static int by_score(const void *one, const void *other) {
    const candidate *a = one, *b = other;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->box - b->box;
}

// A box is two opposite corners, or its center and its size.
static candidate candidate_of(const suppression *s, const float *box, float score, int32_t index) {
    candidate c = {score, .box = index};
    for (int i = 0; i < 2; i++) {
        c.low[i] = s->has_centers ? box[i] - box[i + 2] / 2 : fminf(box[i], box[i + 2]);
        c.high[i] = s->has_centers ? box[i] + box[i + 2] / 2 : fmaxf(box[i], box[i + 2]);
    }
    return c;
}

static bool overlaps(const suppression *s, const candidate *a, const candidate *b) {
    float shared = 1, area_a = 1, area_b = 1;
    for (int i = 0; i < 2; i++) {
        shared *= fmaxf(fminf(a->high[i], b->high[i]) - fmaxf(a->low[i], b->low[i]), 0);
        area_a *= a->high[i] - a->low[i];
        area_b *= b->high[i] - b->low[i];
    }
    return shared > 0 && shared / (area_a + area_b - shared) > s->overlap;
}

// Moves the candidates that stay to the front, and gives their number.
static size_t suppress(lap_call *call, const suppression *s, candidate *all, size_t count) {
    size_t kept = 0;
    qsort(all, count, sizeof *all, by_score);
    for (size_t i = 0; i < count && (int64_t)kept < s->most && lap_spend(call->importer, kept / PAIRS_A_UNIT);
         i++) {
        size_t rival = 0;
        while (rival < kept && !overlaps(s, &all[rival], &all[i])) rival++;
        if (rival == kept) all[kept++] = all[i];
    }
    return kept;
}

// `scores` is [images, classes, boxes].
static void pick(lap_call *call, suppression *s, const float *boxes, const float *scores,
                 const int64_t *size) {
    candidate *all = LAP_SCRATCH(call->importer, candidate, size[2]);
    for (int32_t line = 0; all && size[2] && line < size[0] * size[1]; line++, scores += size[2]) {
        int32_t image = line / (int32_t)size[1];
        size_t count = 0;
        for (int32_t i = 0; i < size[2]; i++)
            if (scores[i] > s->least_score)
                all[count++] = candidate_of(s, boxes + (image * size[2] + i) * CORNERS, scores[i], i);
        count = suppress(call, s, all, count);
        if (!LAP_RESERVE(&s->picks, count * PICK_FIELDS)) {
            lap_import_fail(call->importer, LAP_ERROR_MEMORY, "out of memory");
            return;
        }
        for (size_t i = 0; i < count; i++, s->picks.count += PICK_FIELDS)
            memcpy(s->picks.items + s->picks.count, (int32_t[]){image, line % (int32_t)size[1], all[i].box},
                   PICK_FIELDS * sizeof(int32_t));
    }
}

static lap_arg flat_floats(lap_call *call, size_t index) {
    return lap_arg_computed(lap_flattened(call, lap_operand_arg(call, index, LAP_DTYPE_F32)));
}

static void non_max_suppression(lap_call *call) {
    lap_shape boxes = lap_onnx_input_shape(call, BOXES), scores = lap_onnx_input_shape(call, SCORES);
    suppression s = {lap_integer_arg(call, MOST, 0), (float)lap_real_arg(call, OVERLAP, 0),
                     (float)lap_real_arg(call, LEAST_SCORE, -INFINITY),
                     .has_centers = lap_onnx_integer(call, "center_point_box", 0)};
    if (!lap_expect(call,
                    scores.rank == 3 &&
                        lap_shape_equal(&boxes, &LAP_SHAPE(scores.size[0], scores.size[2], CORNERS)),
                    "boxes [images, n, 4] and scores [images, classes, n]"))
        return;
    // Together, so that the network before them runs once for both.
    lap_arg both =
        LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::cat",
                      lap_arg_list(call, LAP_ARGS(flat_floats(call, BOXES), flat_floats(call, SCORES))));
    const float *elements = lap_evaluate(call, lap_as_typed(call, &both).value);
    if (elements && lap_shape_elements(&scores))
        pick(call, &s, elements, elements + lap_shape_elements(&boxes), scores.size);
    lap_shape shape = LAP_SHAPE((int64_t)s.picks.count / PICK_FIELDS, PICK_FIELDS);
    void *draft = lap_draft(call, LAP_I32, shape);
    if (draft && s.picks.count) memcpy(draft, s.picks.items, s.picks.count * sizeof(int32_t));
    free(s.picks.items);
    lap_onnx_set_type(call, LAP_ONNX_INT64);
    lap_onnx_give_moved(call, lap_keep(call, LAP_I32, shape, draft));
}

const lap_onnx_operator lap_onnx_detection_operators[] = {
    {"NonMaxSuppression", non_max_suppression, .attributes = "center_point_box=0|1"},
    {0},
};
