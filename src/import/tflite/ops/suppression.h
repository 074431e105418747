// Non-maximum suppression, unrolled into a round for each detection. A round picks the best box that is left,
// and strikes out those that overlap it. So one graph serves every picture, on any device.
#ifndef LAP_IMPORT_TFLITE_SUPPRESSION_H
#define LAP_IMPORT_TFLITE_SUPPRESSION_H

#include "import/tflite/node.h"

typedef struct lap_tfl_suppression {
    lap_value boxes;            // from lap_tfl_boxes
    lap_value scores;           // [groups, boxes]. A pick strikes out boxes only in its own group
    float least_score, overlap; // the latter is the largest intersection over union that strikes nothing out
    bool is_strict;             // a box that only meets either limit fails it
    float sigma;                // if positive, a smaller overlap lowers a score too (Soft-NMS)
    int64_t rounds, most_in_group;
} lap_tfl_suppression;

// All but the count are [1, rounds], and mean nothing for a round that has found no box.
typedef struct lap_tfl_picks {
    lap_value is_found, boxes, groups, scores, count;
} lap_tfl_picks;

// (corners [2, boxes], the opposite ones) -> [5, boxes]: those, and the areas.
lap_value lap_tfl_boxes(lap_graph *graph, lap_value low, lap_value high);

lap_tfl_picks lap_tfl_suppress(lap_call *call, lap_tfl_suppression settings);

#endif
