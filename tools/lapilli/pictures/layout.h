// The ways in which detectors arrange their outputs, and how they are told apart.
#ifndef LAP_CLI_PICTURES_LAYOUT_H
#define LAP_CLI_PICTURES_LAYOUT_H

#include "pictures/outputs.h"
#include "pictures/picture.h"

typedef enum lap_layout_kind {
    LAP_LAYOUT_YOLOV5,     // for each anchor: centre, size, objectness, and a score for each class
    LAP_LAYOUT_YOLOV8,     // the same without objectness
    LAP_LAYOUT_END_TO_END, // for each object: corners, score and class
    LAP_LAYOUT_TENSORFLOW, // boxes with y first, classes, scores and a count
    LAP_LAYOUT_SSD,        // boxes, classes and scores
    LAP_LAYOUT_SSD_RAW,    // boxes, and a score for each class
    LAP_LAYOUT_DETR,       // centres and sizes, and logits of which the last is for "no object"
    LAP_LAYOUT_MEDIAPIPE,  // offsets from anchors, sizes and key points, and the logits of one class
    LAP_LAYOUT_UNKNOWN,
} lap_layout_kind;

// In that order, and ending with NULL.
extern const char *const lap_layout_names[];

// One or more numbers for each candidate, within an output.
typedef struct lap_field {
    const lap_output_matrix *output; // NULL if the layout has no such field
    size_t start, candidate_step, step;
} lap_field;

// A part of MediaPipe's anchors: so many at the middle of each square of `stride` pixels.
typedef struct lap_anchor_grid {
    size_t stride, anchors;
} lap_anchor_grid;

typedef struct lap_layout {
    lap_layout_kind kind;
    size_t candidates;
    lap_field box, score, objectness, class_index;
    size_t classes;      // with a score each; 0 where there is a class index
    bool has_background; // as the first of those
    bool centred, y_first;
    const lap_anchor_grid *grids; // if the centres are offsets; ends with a zeroed one
} lap_layout;

double lap_field_at(const lap_field *field, size_t candidate, size_t index);
// Left, top, right and bottom, in the model's own units.
void lap_layout_box(const lap_layout *layout, const lap_picture *input, size_t candidate, double box[4]);

// `kind` is the user's choice, or LAP_LAYOUT_UNKNOWN. The input's size and the number of any labels settle
// what the shapes leave open.
lap_status lap_layout_find(lap_outputs outputs, lap_layout_kind kind, const lap_picture *input,
                           size_t label_count, lap_layout *layout, lap_error *error);

#endif
