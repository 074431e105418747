// The graph of one batch, for a model of any family: its inputs, the family's layers, and its results.
#ifndef LAP_MODEL_BLOCKS_TRANSFORMER_H
#define LAP_MODEL_BLOCKS_TRANSFORMER_H

#include "model/blocks/attention.h"

typedef struct lap_transformer_ports {
    lap_value ids;      // i32 [tokens]
    lap_value position; // i32 [1], of the first token; with paging, a lap_token_place for each
    lap_value pages;    // i32 [sequences, pages], with paging
    lap_value result;   // i32 [rows] if greedy, and otherwise f32 [rows, vocabulary] or [chunks, width]
    lap_value chunks;   // i32, which chunks of the vocabulary the top-k candidates are
} lap_transformer_ports;

// Failures stay in the graph, as in graph/build.h.
lap_transformer_ports lap_transformer_build(lap_graph *graph, const lap_transformer *transformer,
                                            lap_batch batch);

// Makes the outputs that the batch asks for, from its rows of logits.
void lap_transformer_add_results(lap_graph *graph, lap_value logits, lap_batch batch,
                                 lap_transformer_ports *ports);

#endif
