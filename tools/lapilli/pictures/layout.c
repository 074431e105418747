#include "pictures/layout.h"

#include <math.h>

#include "base/arith.h"
#include "pictures/elements.h"

enum { BOX = 4, FINEST_STRIDE = 8, COARSEST_STRIDE = 64, YOLOV5_ANCHORS = 3, MASK_COEFFICIENTS = 32 };

const char *const lap_layout_names[] = {"yolov5",  "yolov8", "end-to-end", "tensorflow", "ssd",
                                        "ssd-raw", "detr",   "mediapipe",  NULL};

double lap_field_at(const lap_field *field, size_t candidate, size_t index) {
    return lap_output_at(field->output, 0,
                         field->start + candidate * field->candidate_step + index * field->step);
}

static size_t cells_of(const lap_picture *input, size_t stride) {
    return lap_div_up((size_t)input->width, stride) * lap_div_up((size_t)input->height, stride);
}

static void add_anchor(const lap_anchor_grid *grid, const lap_picture *input, size_t candidate,
                       double centre[2]) {
    for (; candidate >= grid->anchors * cells_of(input, grid->stride); grid++)
        candidate -= grid->anchors * cells_of(input, grid->stride);
    const size_t cell = candidate / grid->anchors, columns = lap_div_up((size_t)input->width, grid->stride);
    const size_t row = cell / columns, rows = cells_of(input, grid->stride) / columns;
    centre[0] += ((double)(cell % columns) + 0.5) / (double)columns * input->width;
    centre[1] += ((double)row + 0.5) / (double)rows * input->height;
}

void lap_layout_box(const lap_layout *layout, const lap_picture *input, size_t candidate, double box[BOX]) {
    for (size_t k = 0; k < BOX; k++) box[k ^ layout->y_first] = lap_field_at(&layout->box, candidate, k);
    if (layout->grids) add_anchor(layout->grids, input, candidate, box);
    for (size_t k = 0; layout->centred && k < 2; k++) {
        box[k] -= box[k + 2] / 2;
        box[k + 2] += box[k];
    }
}

static lap_field in_rows(const lap_output_matrix *output, size_t column) {
    return (lap_field){output, column, output->columns, 1};
}

static bool is_whole(lap_field field, size_t candidates) {
    for (size_t i = 0; i < candidates; i++)
        if (lap_field_at(&field, i, 0) != nearbyint(lap_field_at(&field, i, 0))) return false;
    return true;
}

static bool is_integer(const lap_output_matrix *output) {
    double low, high;
    return lap_dtype_range(output->array->dtype, &low, &high) && !output->annotation->scale;
}

// Whether that is `anchors` for each cell of YOLO's grids, whose strides double from 8 or 16 to 32 or 64.
static bool fills_grids(size_t candidates, size_t anchors, const lap_picture *input) {
    for (size_t finest = FINEST_STRIDE; finest <= 2 * FINEST_STRIDE; finest *= 2)
        for (size_t stride = finest, cells = 0; stride <= COARSEST_STRIDE; stride *= 2) {
            cells += cells_of(input, stride);
            if (stride > finest && 2 * stride >= COARSEST_STRIDE && cells * anchors == candidates)
                return true;
        }
    return false;
}

// A model that also segments has its prototype masks in another output, and their weights after the scores.
static size_t mask_columns(lap_outputs outputs) {
    for (size_t i = 0; i < outputs.count; i++) {
        const lap_array *masks = outputs.items[i].array;
        if (masks->rank == 4 && !outputs.items[i].rows &&
            (masks->shape[1] == MASK_COEFFICIENTS || masks->shape[3] == MASK_COEFFICIENTS))
            return MASK_COEFFICIENTS;
    }
    return 0;
}

// YOLOv7's has the picture's index, the corners, the class and the score.
static bool find_end_to_end(const lap_output_matrix *all, size_t masks, lap_layout *l) {
    const bool is_v7 = all->columns == BOX + 3;
    if (!is_v7 && all->columns != BOX + 2 + masks) return false;
    *l = (lap_layout){.kind = LAP_LAYOUT_END_TO_END,
                      .candidates = all->rows,
                      .box = in_rows(all, is_v7),
                      .score = in_rows(all, is_v7 ? BOX + 2 : BOX),
                      .class_index = in_rows(all, BOX + 1)};
    return is_whole(l->class_index, all->rows) && (!is_v7 || is_whole(in_rows(all, 0), all->rows));
}

static bool find_yolo(lap_outputs outputs, lap_layout_kind kind, const lap_picture *input, size_t label_count,
                      lap_layout *l) {
    const lap_output_matrix *all = NULL;
    for (size_t i = 0; i < outputs.count; i++) {
        if (!outputs.items[i].columns) continue;
        if (all) return false;
        all = &outputs.items[i];
    }
    if (!all) return false;
    const size_t masks = mask_columns(outputs);
    const bool has_anchors = fills_grids(all->rows, YOLOV5_ANCHORS, input),
               has_cells = fills_grids(all->rows, 1, input);
    if (kind == LAP_LAYOUT_END_TO_END) return find_end_to_end(all, masks, l);
    if (kind == LAP_LAYOUT_UNKNOWN && !has_anchors && !has_cells && find_end_to_end(all, masks, l))
        return true;

    const bool in_columns =
        fills_grids(all->columns, 1, input) || (!has_anchors && !has_cells && all->rows < all->columns);
    const size_t width = in_columns ? all->rows : all->columns, step = in_columns ? all->columns : 1;
    if (kind == LAP_LAYOUT_UNKNOWN && !has_anchors && label_count && width == BOX + label_count + masks)
        kind = LAP_LAYOUT_YOLOV8;
    else if (kind == LAP_LAYOUT_UNKNOWN && label_count && width == BOX + 1 + label_count + masks &&
             !in_columns)
        kind = LAP_LAYOUT_YOLOV5;
    else if (kind == LAP_LAYOUT_UNKNOWN && (in_columns || !has_cells))
        kind = in_columns ? LAP_LAYOUT_YOLOV8 : LAP_LAYOUT_YOLOV5;
    const size_t objectness = kind == LAP_LAYOUT_YOLOV5;
    if (kind > LAP_LAYOUT_YOLOV8 || width <= BOX + objectness + masks) return false;
    const lap_field box = {all, 0, in_columns ? 1 : width, step};
    *l = (lap_layout){.kind = kind,
                      .candidates = in_columns ? all->columns : all->rows,
                      .box = box,
                      .objectness = {objectness ? all : NULL, BOX * step, box.candidate_step, step},
                      .score = {all, (BOX + objectness) * step, box.candidate_step, step},
                      .classes = width - BOX - objectness - masks,
                      .centred = true};
    return true;
}

static bool is_softmax(const lap_output_matrix *output) {
    for (size_t row = 0; row < output->rows; row++) {
        double sum = 0;
        for (size_t column = 0; column < output->columns; column++) sum += lap_output_at(output, row, column);
        if (fabs(sum - 1) > 0.1) return false; // quantized scores lose that much
    }
    return true;
}

// With 4 classes, or 4 candidates, another output has the shape of the boxes.
static const lap_output_matrix *find_boxes(lap_outputs outputs) {
    const lap_output_matrix *boxes = NULL;
    for (const lap_output_matrix *o = outputs.items; o < outputs.items + outputs.count; o++) {
        if (o->columns != BOX || lap_output_is_named(o, "raw") || lap_output_is_named(o, "score") ||
            lap_output_is_named(o, "logit"))
            continue;
        if (!boxes || o->rows > boxes->rows || (o->rows == boxes->rows && is_softmax(boxes))) boxes = o;
    }
    return boxes;
}

// Above zero for the classes, and below for the scores.
static int likeness_to_classes(const lap_output_matrix *output, size_t candidates) {
    if (is_integer(output)) return 3;
    if (lap_output_is_named(output, "score")) return -2;
    if (lap_output_is_named(output, "class") || lap_output_is_named(output, "label")) return 2;
    return is_whole((lap_field){output, 0, 1, 1}, candidates) ? 1 : -1;
}

static bool find_lists(lap_outputs outputs, const lap_output_matrix *boxes, lap_layout_kind kind,
                       lap_layout *l) {
    const lap_output_matrix *lists[2], *count = NULL;
    size_t found = 0, candidates = boxes->rows;
    for (const lap_output_matrix *o = outputs.items; o < outputs.items + outputs.count; o++) {
        const size_t size = o->rows * o->columns;
        if (o == boxes || (!o->rows && !o->columns)) continue;
        // With one candidate, only its rank tells the count from the lists.
        if (size == 1 && (candidates != 1 || (outputs.count > 3 && o->array->rank < boxes->array->rank - 1)))
            count = o;
        else if (size == candidates && found < 2)
            lists[found++] = o;
    }
    if (found < 2) return false;
    if (count) candidates = (size_t)fmin(fmax(lap_output_at(count, 0, 0), 0), (double)candidates);
    // Where nothing else tells, TensorFlow 1 puts the boxes and then the classes first, and 2 the scores.
    const int lead = likeness_to_classes(lists[0], candidates) - likeness_to_classes(lists[1], candidates);
    const size_t classes = lead ? lead < 0 : boxes != outputs.items;
    if (kind == LAP_LAYOUT_UNKNOWN)
        kind = count && !is_integer(count) ? LAP_LAYOUT_TENSORFLOW : LAP_LAYOUT_SSD;
    *l = (lap_layout){.kind = kind,
                      .candidates = candidates,
                      .box = in_rows(boxes, 0),
                      .score = {lists[!classes], 0, 1, 1},
                      .class_index = {lists[classes], 0, 1, 1},
                      .y_first = kind == LAP_LAYOUT_TENSORFLOW};
    return kind == LAP_LAYOUT_TENSORFLOW || kind == LAP_LAYOUT_SSD;
}

static bool find_table(lap_outputs outputs, const lap_output_matrix *boxes, lap_layout_kind kind,
                       lap_layout *l) {
    const lap_output_matrix *scores = &outputs.items[boxes == outputs.items];
    if (kind == LAP_LAYOUT_UNKNOWN)
        kind = lap_output_is_named(scores, "logits") && lap_output_is_named(boxes, "pred_boxes")
                   ? LAP_LAYOUT_DETR
                   : LAP_LAYOUT_SSD_RAW;
    *l = (lap_layout){.kind = kind,
                      .candidates = boxes->rows,
                      .box = in_rows(boxes, 0),
                      .score = in_rows(scores, 0),
                      .classes = scores->columns - (kind == LAP_LAYOUT_DETR),
                      .has_background =
                          kind == LAP_LAYOUT_SSD_RAW && scores->columns > 1 && is_softmax(scores),
                      .centred = kind == LAP_LAYOUT_DETR};
    return scores->rows == boxes->rows && scores->columns && l->classes &&
           (kind == LAP_LAYOUT_SSD_RAW || kind == LAP_LAYOUT_DETR);
}

// The file does not hold the anchors, but their number tells which of MediaPipe's sets they are.
static bool find_mediapipe(lap_outputs outputs, const lap_picture *input, lap_layout *l) {
    static const lap_anchor_grid sets[][4] = {{{8, 2}, {16, 6}}, {{8, 2}, {16, 2}, {32, 6}}, {{4, 1}}};
    if (outputs.count != 2) return false;
    const lap_output_matrix *scores = &outputs.items[outputs.items->columns != 1],
                            *boxes = &outputs.items[outputs.items->columns == 1];
    if (scores->columns != 1 || boxes->columns <= BOX || boxes->rows != scores->rows) return false;
    for (size_t i = 0; i < LAP_COUNT(sets); i++) {
        *l = (lap_layout){.kind = LAP_LAYOUT_MEDIAPIPE,
                          .box = in_rows(boxes, 0),
                          .score = in_rows(scores, 0),
                          .classes = 1,
                          .centred = true,
                          .grids = sets[i]};
        for (const lap_anchor_grid *grid = sets[i]; grid->stride; grid++)
            l->candidates += grid->anchors * cells_of(input, grid->stride);
        if (l->candidates == boxes->rows) return true;
    }
    return false;
}

lap_status lap_layout_find(lap_outputs outputs, lap_layout_kind kind, const lap_picture *input,
                           size_t label_count, lap_layout *layout, lap_error *error) {
    const lap_output_matrix *boxes = outputs.count > 1 ? find_boxes(outputs) : NULL;
    if ((kind == LAP_LAYOUT_UNKNOWN || kind == LAP_LAYOUT_MEDIAPIPE) &&
        find_mediapipe(outputs, input, layout))
        return LAP_OK;
    if (!boxes               ? find_yolo(outputs, kind, input, label_count, layout)
        : outputs.count == 2 ? find_table(outputs, boxes, kind, layout)
                             : find_lists(outputs, boxes, kind, layout))
        return LAP_OK;
    if (kind != LAP_LAYOUT_UNKNOWN) return lap_outputs_refuse(outputs, "does not fit that --layout", error);
    if (outputs.count && fills_grids(outputs.items->rows, 1, input) && !boxes)
        return lap_outputs_refuse(outputs, "may have an objectness or not; give --layout yolov5 or yolov8",
                                  error);
    return lap_outputs_refuse(outputs, "is not how SSD or YOLO give boxes; run it with `lapilli exec`",
                              error);
}
