// A model of any family as a graph.
#ifndef LAP_MODEL_TRANSFORMER_H
#define LAP_MODEL_TRANSFORMER_H

#include "model/model.h"

// What all the steps of one context share.
typedef struct lap_transformer {
    const lap_model *model;
    int32_t length; // positions in the caches and in the table
    lap_type cache_type;
    const float *rope_table; // from lap_transformer_rope_table; may be NULL in a graph that never runs
} lap_transformer;

// The vocabulary is cut into runs of `width` tokens, and the `runs` with the largest logits are kept, the
// best first.
typedef struct lap_shortlist_shape {
    int32_t runs, width;
} lap_shortlist_shape;

// What tells one step's graph from another's.
typedef struct lap_transformer_step {
    int32_t tokens;
    int32_t visible; // positions that attention may read; at least position + tokens
    int32_t rows;    // how many of the last tokens get a result; with none, the step only fills the caches
    bool greedy;     // a result is the likeliest next token, and otherwise the logits
    lap_shortlist_shape shortlist; // if not zero, the one row gives only those logits
} lap_transformer_step;

typedef struct lap_transformer_ports {
    lap_value ids;      // i32 [tokens]
    lap_value position; // i32 [1], of the first token
    lap_value result;   // i32 [rows] if greedy, and otherwise f32 [rows, vocabulary] or [runs, width]
    lap_value runs;     // i32, of a shortlist
} lap_transformer_ports;

// Failures stay in the graph, as in graph/build.h.
lap_transformer_ports lap_transformer_build(lap_graph *graph, const lap_transformer *transformer,
                                            lap_transformer_step step);

// Makes the outputs that the step asks for, from its rows of logits.
void lap_transformer_add_results(lap_graph *graph, lap_value logits, lap_transformer_step step,
                                 lap_transformer_ports *ports);

// The (cos, sin) of every position and frequency, for the caller to free. NULL if memory runs out.
float *lap_transformer_rope_table(const lap_transformer *transformer);

// The caches and the table together: what grows with the length.
uint64_t lap_transformer_bytes_per_position(const lap_transformer *transformer);

#endif
