#include "pictures/detections.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"

#define ROUNDING 0.02 // what quantizing may add to a probability
// A normalized box may reach past the picture's edge, but not this far; and none in pixels is so small.
#define NORMALIZED_BELOW 4

static lap_status undecoded(const lap_layout *layout, const char *what, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "read as %s, the model's outputs hold %s; give --layout, or export the model as a plain "
                    "detector with its decoding",
                    lap_layout_names[layout->kind], what);
}

static lap_status read_class(const lap_layout *layout, lap_detection *d, lap_error *error) {
    const size_t i = d->candidate;
    const bool has_logits = layout->kind == LAP_LAYOUT_DETR || layout->kind == LAP_LAYOUT_MEDIAPIPE;
    d->score = -INFINITY;
    for (size_t c = layout->has_background; c < (layout->classes ? layout->classes : 1); c++) {
        const double score = lap_field_at(&layout->score, i, c);
        if (isnan(score)) return LAP_FAIL(error, LAP_ERROR_FORMAT, "the model gives NaN for this picture");
        // Lists are padded with negative scores.
        if (!has_logits && (score > 1 + ROUNDING || (layout->classes && score < -ROUNDING)))
            return undecoded(layout, "scores that are not from 0 to 1", error);
        if (score > d->score) d->score = score, d->index = c;
    }
    if (layout->kind == LAP_LAYOUT_MEDIAPIPE) d->score = 1 / (1 + exp(-d->score));
    if (layout->kind == LAP_LAYOUT_DETR) {
        double odds = 0;
        for (size_t c = 0; c <= layout->classes; c++)
            odds += exp(lap_field_at(&layout->score, i, c) - d->score);
        d->score = 1 / odds;
    }
    if (layout->objectness.output) d->score *= lap_field_at(&layout->objectness, i, 0);
    if (layout->classes) return LAP_OK;
    const double index = lap_field_at(&layout->class_index, i, 0);
    if (index >= 0 && index <= INT32_MAX)
        d->index = (size_t)lround(index);
    else
        d->score = -1;
    return LAP_OK;
}

// Offsets from anchors, and sizes that are still logarithms, turn many boxes inside out.
static lap_status gather(const lap_layout *layout, const lap_picture *input, double threshold,
                         lap_detections *found, lap_error *error) {
    size_t inside_out = 0;
    for (size_t i = 0; i < layout->candidates; i++) {
        double box[4];
        lap_layout_box(layout, input, i, box);
        lap_detection d = {.left = box[0], .top = box[1], .right = box[2], .bottom = box[3], .candidate = i};
        LAP_TRY(read_class(layout, &d, error));
        inside_out += d.right < d.left || d.bottom < d.top;
        if (d.score >= threshold && d.right > d.left && d.bottom > d.top && !LAP_PUSH(found, d))
            return LAP_NO_MEMORY(error);
    }
    return layout->classes && !layout->grids && inside_out > layout->candidates / 20
               ? undecoded(layout, "boxes of negative size, which need the model's anchors", error)
               : LAP_OK;
}

static int by_score(const void *a, const void *b) {
    const lap_detection *x = a, *y = b;
    return x->score != y->score ? (x->score < y->score ? 1 : -1) : x->candidate < y->candidate ? -1 : 1;
}

static double area(const lap_detection *d) {
    return (d->right - d->left) * (d->bottom - d->top);
}

static double intersection_over_union(const lap_detection *a, const lap_detection *b) {
    const double shared = fmax(fmin(a->right, b->right) - fmax(a->left, b->left), 0) *
                          fmax(fmin(a->bottom, b->bottom) - fmax(a->top, b->top), 0);
    return shared / (area(a) + area(b) - shared);
}

static bool is_duplicate(const lap_detection *a, const lap_detection *b, double overlap) {
    return a->index == b->index && intersection_over_union(a, b) > overlap;
}

// Non-maximum suppression, class by class. With `blends`, as in MediaPipe, a box becomes the mean of itself
// and its duplicates, weighted by their scores.
static void suppress(lap_detections *found, double overlap, bool blends, size_t most) {
    size_t kept = 0;
    for (; kept < LAP_MIN(found->count, most); kept++) {
        const lap_detection best = found->items[kept];
        lap_detection *mean = &found->items[kept];
        double weight = best.score;
        size_t rest = kept + 1;
        for (size_t i = rest; i < found->count; i++) {
            const lap_detection d = found->items[i];
            if (!is_duplicate(&best, &d, overlap)) {
                found->items[rest++] = d;
            } else if (blends && d.score > 0) {
                const double share = d.score / (weight += d.score);
                mean->left += share * (d.left - mean->left), mean->right += share * (d.right - mean->right);
                mean->top += share * (d.top - mean->top), mean->bottom += share * (d.bottom - mean->bottom);
            }
        }
        found->count = rest;
    }
    found->count = kept;
}

// A box that lies wholly in the padding is dropped.
static void move_to_picture(lap_detections *found, const lap_resized *input) {
    bool normalized = true;
    for (size_t i = 0; i < found->count; i++)
        normalized = normalized && fmax(found->items[i].right, found->items[i].bottom) < NORMALIZED_BELOW;
    const double width = normalized ? input->picture.width : 1,
                 height = normalized ? input->picture.height : 1;
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        lap_detection d = found->items[i];
        d.left = lap_axis_to_source(&input->x, d.left * width);
        d.right = lap_axis_to_source(&input->x, d.right * width);
        d.top = lap_axis_to_source(&input->y, d.top * height);
        d.bottom = lap_axis_to_source(&input->y, d.bottom * height);
        if (area(&d) > 0) found->items[kept++] = d;
    }
    found->count = kept;
}

lap_status lap_detections_find(const lap_layout *layout, const lap_resized *input,
                               lap_detection_limits limits, lap_detections *found, lap_error *error) {
    *found = (lap_detections){0};
    LAP_TRY(gather(layout, &input->picture, limits.threshold, found, error));
    if (found->count) qsort(found->items, found->count, sizeof *found->items, by_score);
    // The others have chosen among their boxes already.
    const bool has_duplicates = layout->classes && layout->kind != LAP_LAYOUT_DETR;
    suppress(found, has_duplicates ? limits.overlap : INFINITY, layout->kind == LAP_LAYOUT_MEDIAPIPE,
             limits.count);
    move_to_picture(found, input);
    return LAP_OK;
}
