// Proves that indices count up from a position, and that a mask lets each token see only the keys up to its
// own.
#ifndef LAP_COMPILE_PATTERNS_CAUSAL_H
#define LAP_COMPILE_PATTERNS_CAUSAL_H

#include "compile/patterns/trace.h"

// The integer start + base.
typedef struct lap_position {
    lap_value start; // i32 [1], or no value for 0
    int64_t base;
} lap_position;

// Whether row i of the i32 `index` [tokens, n] is position + i throughout.
bool lap_counts_from(const lap_usage *usages, const lap_value *index, lap_position *position);

// Whether element (i, j) of `mask` [tokens, keys] shows the key exactly where j <= position + i. An i32 mask
// shows it with a true value, or with a false one if `inverted`. An f32 mask is added to the scores.
bool lap_is_causal(const lap_usage *usages, const lap_value *mask, bool inverted, lap_position *position);

// Whether a score of this size leaves its key no weight.
bool lap_hides(double score);

// Follows an i32 condition back through the steps that keep or flip its truth, and toggles `*flipped` for
// each flip.
lap_origin lap_trace_truth(const lap_usage *usages, const lap_value *condition, bool *flipped);

#endif
