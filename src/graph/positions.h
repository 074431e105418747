// Where the tokens of RoPE, a cache write or attention are. Their `positions` operand has two forms.
//
// Compact, i32 [1]: the tokens are consecutive in one sequence. Token t is at position p + t, and its slot
// (the row of the cache that holds its key and value) is that position, modulo the rows in a ring cache.
//
// Per token, i32 [tokens, 4]: a lap_token_place for each token, so that a batch can mix sequences that share
// one cache, as in paged attention. Attention then also takes a page table, `pages` i32 [sequences, n]:
// position p of sequence s is in row pages[s][p / page_size] + p % page_size. Sequences may share the pages
// of a common prefix, and one with a sliding window may reuse the pages that it has left behind. The two
// tables lie in one storage, because a GPU has one uniform buffer for both.
#ifndef LAP_GRAPH_POSITIONS_H
#define LAP_GRAPH_POSITIONS_H

#include "base/arith.h"
#include "graph/graph.h"

typedef struct lap_token_place {
    int32_t position; // in its sequence
    int32_t slot;     // no two tokens of a batch have the same
    int32_t sequence; // its row of the page table
    int32_t length;   // of its sequence, with this batch; only LAP_MASK_NONE reads it
} lap_token_place;

enum { LAP_PLACE_WORDS = sizeof(lap_token_place) / sizeof(int32_t) };

// The node's `positions`, its `pages` and its explicit mask's bias, or NULL where it has none.
const lap_value *lap_position_input(const lap_node *node);
const lap_value *lap_pages_input(const lap_node *node);
const lap_value *lap_bias_input(const lap_node *node);

bool lap_is_per_token(const lap_node *node);

// RoPE's table, or the cache that the node writes or takes its keys from: what its positions select rows of.
const lap_value *lap_positioned_rows(const lap_node *node);

// The rows of the node's cache if compact positions wrap around in it, and otherwise 0.
int64_t lap_ring_rows(const lap_node *node);

// The most keys that attention can read for one sequence, whatever the positions are.
int64_t lap_most_keys(const lap_node *node);

// The rest read positions in host memory. `memory` is by storage id.

lap_token_place lap_place_of(const lap_node *node, void *const *memory, size_t token);

// The positions whose keys a token attends to.
typedef struct lap_key_range {
    size_t first, end;
    const int32_t *pages; // of its sequence, or NULL
    size_t period;        // the rows of a page or of the ring; 0 if each position is its own row
} lap_key_range;

// The first key that a token sees, if its last is the one before `end`.
static inline size_t lap_window_start(const lap_node *node, size_t end) {
    size_t window = (size_t)node->sliding_window;
    return window && end > window ? end - window : 0;
}

lap_key_range lap_keys_seen(const lap_node *node, void *const *memory, size_t token);

typedef struct lap_row_run {
    size_t first, count;
} lap_row_run;

// The adjacent rows of the cache that hold the keys from `position` on, up to the end of the range, the page
// or the ring.
static inline lap_row_run lap_key_rows(const lap_key_range *keys, size_t position) {
    size_t left = keys->end - position, period = keys->period;
    if (!period) return (lap_row_run){position, left};
    size_t start = keys->pages ? (size_t)keys->pages[position / period] : 0, within = position % period;
    return (lap_row_run){start + within, LAP_MIN(left, period - within)};
}

#endif
