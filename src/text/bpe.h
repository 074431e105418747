// Byte-pair encoding: a word starts as single bytes or characters, and the best pair of neighbours is merged
// until none is left.
#ifndef LAP_TEXT_BPE_H
#define LAP_TEXT_BPE_H

#include "text/tokenizer.h"

typedef LAP_LIST(int32_t) lap_ids;

// Room to work in, kept from word to word. Start from a zeroed one.
typedef struct lap_merger {
    lap_bytes word;
    LAP_LIST(struct lap_symbol) symbols;
    LAP_LIST(struct lap_merge_candidate) heap;
} lap_merger;

// Appends the ids of a word of valid UTF-8, in O(n log n) time. False if memory runs out.
bool lap_bpe(const lap_tokenizer *tokenizer, lap_merger *merger, lap_text word, lap_ids *ids);
void lap_merger_free(lap_merger *merger);

#endif
