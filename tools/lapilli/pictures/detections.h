// From a detector's candidates to the objects in the picture.
#ifndef LAP_CLI_PICTURES_DETECTIONS_H
#define LAP_CLI_PICTURES_DETECTIONS_H

#include "base/list.h"
#include "pictures/layout.h"
#include "pictures/resize.h"

typedef struct lap_detection {
    size_t index; // of its class
    double score;
    double left, top, right, bottom; // in pixels of the upright picture
    size_t candidate;
} lap_detection;

typedef LAP_LIST(lap_detection) lap_detections;

typedef struct lap_detection_limits {
    double threshold; // the least score
    double overlap;   // the most intersection over union of two boxes of one class
    size_t count;
} lap_detection_limits;

// The best first. Whatever the result, the caller frees the items.
lap_status lap_detections_find(const lap_layout *layout, const lap_resized *input,
                               lap_detection_limits limits, lap_detections *found, lap_error *error);

#endif
