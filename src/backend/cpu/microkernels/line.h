// Evenly spaced elements of a primitive's operand.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_LINE_H
#define LAP_BACKEND_CPU_MICROKERNELS_LINE_H

#include "graph/graph.h"

typedef union lap_element {
    float f;
    int32_t i;
    uint32_t bits; // for arithmetic that wraps around
} lap_element;

typedef struct lap_line {
    lap_element *data;
    int64_t size, stride;
} lap_line;

static inline lap_element *lap_line_at(lap_line line, int64_t index) {
    return line.data + index * line.stride;
}

#endif
