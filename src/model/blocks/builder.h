// What the blocks of a language model share while they build the graph of one batch.
#ifndef LAP_MODEL_BLOCKS_BUILDER_H
#define LAP_MODEL_BLOCKS_BUILDER_H

#include "graph/build.h"
#include "model/model.h"

// A model with the settings of one context, which are the same for all of that context's batches.
typedef struct lap_transformer {
    const lap_model *model;
    int32_t length; // positions in the KV caches and in the RoPE table
    lap_type cache_type;
    const float *rope_table; // from lap_transformer_rope_table; may be NULL in a graph that never runs
} lap_transformer;

// Top-k candidates, found on the device so that sampling need not fetch every logit. The vocabulary is cut
// into chunks of `width` tokens, and the `chunks` with the largest maximum are kept, the best first.
typedef struct lap_candidates_shape {
    int32_t chunks, width;
} lap_candidates_shape;

// The page table of a batch whose tokens each have their own sequence, position and cache slot; see
// graph/positions.h. The sequences share the rows of each KV cache.
typedef struct lap_paging {
    int32_t sequences, pages, page_size; // `pages` for each sequence
} lap_paging;

// The shape of one forward pass. Batches that are equal here have the same graph.
typedef struct lap_batch {
    int32_t tokens;
    int32_t kv_length; // rows of a KV cache that attention may read; at least position + tokens
    int32_t rows;      // how many of the last tokens get a result; with none, the batch only fills the caches
    bool greedy;       // a result is the likeliest next token, and otherwise the logits
    lap_candidates_shape candidates; // if not zero, the one row gives only those logits
    lap_paging paging;               // if zero, the tokens are consecutive in one sequence
} lap_batch;

typedef struct lap_builder {
    lap_graph *graph;
    const lap_transformer *transformer;
    const lap_model *model;
    const lap_config *config;
    lap_batch batch;
    lap_value ids;        // i32 [tokens]
    lap_value position;   // i32 [1], of the first token; with paging, a lap_token_place for each
    lap_value pages;      // with paging
    lap_value rope_table; // from lap_block_rope_table
    int32_t layer;        // the one being built, whose weights and state the blocks use
} lap_builder;

// The state that a layer may keep between batches. A layer that attends has both.
enum { LAP_SLOT_KEYS, LAP_SLOT_VALUES, LAP_SLOTS_PER_LAYER };

static inline size_t lap_layer_slot(const lap_builder *b, int which) {
    return (size_t)b->layer * LAP_SLOTS_PER_LAYER + (size_t)which;
}

#endif
