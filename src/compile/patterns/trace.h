// Follows a view back to the node that computed its elements. Patterns that are written on traces hold
// however an exporter has sliced, joined, transposed and copied the operands.
#ifndef LAP_COMPILE_PATTERNS_TRACE_H
#define LAP_COMPILE_PATTERNS_TRACE_H

#include "graph/usage.h"

// Every view here keeps its contents until the graph ends.
typedef struct lap_origin {
    lap_value view;       // the same elements, before any copies
    const lap_node *node; // that wrote them; NULL if no one node did
    // For a map, a softmax or a gather, what each element came from, in the view's shape. A gather's first
    // input has one more axis, which is its line.
    lap_value inputs[LAP_MAX_INPUTS];
} lap_origin;

lap_origin lap_trace(const lap_usage *usages, const lap_value *view);

// One step of a trace, which stops at a copy too.
lap_origin lap_trace_step(const lap_usage *usages, const lap_value *view);

bool lap_comes_from(const lap_origin *origin, lap_op op);
bool lap_comes_from_map(const lap_origin *origin, lap_function function);

// Follows a value back through scaling and shifting by numbers: value = result * scale + shift.
lap_origin lap_trace_affine(const lap_usage *usages, const lap_value *view, float *scale, float *shift);

// Whether two views of one shape are sure to hold the same numbers.
bool lap_same_numbers(const lap_usage *usages, const lap_value *a, const lap_value *b);

// Whether the view is one constant number throughout.
bool lap_is_number(const lap_usage *usages, const lap_value *view, double *number);

bool lap_has_data(const lap_value *view); // it is an f32 or i32 constant that can be read
double lap_data_at(const lap_value *view, int64_t offset);

// The view with each axis that it repeats itself along cut down to size 1.
lap_value lap_unbroadcast(lap_value view);

#endif
