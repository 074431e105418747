#include "text/bpe.h"

#include <stdlib.h>

enum { NONE = -1 };

// A part of the word, in a list linked by index.
typedef struct lap_symbol {
    int32_t start, end;
    int32_t id; // NONE for a character that has no token
    int32_t previous, next;
} symbol;

// A merge of a symbol with the next. It is out of date once either of them has changed.
typedef struct lap_merge_candidate {
    float rank; // the lowest goes first
    int32_t left, end, id;
} candidate;

static bool goes_before(candidate a, candidate b) {
    return a.rank < b.rank || (a.rank == b.rank && a.left < b.left);
}

static bool heap_push(lap_merger *merger, candidate added) {
    if (!LAP_RESERVE(&merger->heap, 1)) return false;
    candidate *heap = merger->heap.items;
    size_t at = merger->heap.count++;
    for (; at > 0 && goes_before(added, heap[(at - 1) / 2]); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    return true;
}

static candidate heap_pop(lap_merger *merger) {
    candidate *heap = merger->heap.items;
    const size_t count = --merger->heap.count;
    const candidate best = heap[0], last = heap[count];
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && goes_before(heap[child + 1], heap[child])) child++;
        if (!goes_before(heap[child], last)) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

// Whether a token may be made from parts that meet at `cut`, and if so how soon.
static bool find_rank(const lap_tokenizer *tokenizer, int32_t id, uint32_t cut, float *rank) {
    const lap_token *token = &tokenizer->tokens.items[id];
    int32_t merge = token->last_merge;
    while (merge != NONE && tokenizer->merges.items[merge].cut != cut)
        merge = tokenizer->merges.items[merge].earlier;
    *rank = tokenizer->by_score ? -token->score : (float)merge;
    return tokenizer->by_score || merge != NONE;
}

// Queues the merge of a symbol with the next, if there is one.
static bool propose(const lap_tokenizer *tokenizer, lap_merger *merger, int32_t index) {
    if (index == NONE || merger->symbols.items[index].next == NONE) return true;
    const symbol left = merger->symbols.items[index], right = merger->symbols.items[left.next];
    const int32_t id =
        lap_map_get(&tokenizer->ids, merger->word.items + left.start, (size_t)(right.end - left.start));
    float rank;
    if (id == NONE || !find_rank(tokenizer, id, (uint32_t)(left.end - left.start), &rank)) return true;
    return heap_push(merger, (candidate){rank, index, right.end, id});
}

static bool has_byte_tokens(const lap_tokenizer *tokenizer, lap_text text) {
    for (size_t i = 0; i < text.length; i++)
        if (tokenizer->byte_tokens[(uint8_t)text.data[i]] == NONE) return false;
    return true;
}

static bool cut_into_symbols(const lap_tokenizer *tokenizer, lap_merger *merger, lap_text word) {
    merger->word.count = merger->symbols.count = 0;
    for (size_t at = 0, length; at < word.length; at += length) {
        int32_t character, index = (int32_t)merger->symbols.count, start = (int32_t)merger->word.count;
        length = tokenizer->byte_level ? 1 : lap_utf8_next(word, at, &character);
        int32_t id = lap_map_get(&tokenizer->ids, word.data + at, length);
        // What nothing can stand for goes before merging, so that its neighbours meet.
        if (id == NONE && !tokenizer->by_score && tokenizer->unknown == NONE &&
            !has_byte_tokens(tokenizer, lap_text_slice(word, at, at + length)))
            continue;
        if (!lap_bytes_append(&merger->word, word.data + at, length) ||
            !LAP_PUSH(&merger->symbols, (symbol){start, start + (int32_t)length, id, index - 1, NONE}))
            return false;
        if (index > 0) merger->symbols.items[index - 1].next = index;
    }
    return true;
}

static bool merge_symbols(const lap_tokenizer *tokenizer, lap_merger *merger) {
    symbol *symbols = merger->symbols.items;
    merger->heap.count = 0;
    for (int32_t i = 0; (size_t)i < merger->symbols.count; i++)
        if (!propose(tokenizer, merger, i)) return false;
    while (merger->heap.count) {
        const candidate best = heap_pop(merger);
        symbol *left = &symbols[best.left];
        if (left->next == NONE || symbols[left->next].end != best.end) continue;
        symbol *right = &symbols[left->next];
        *left = (symbol){left->start, right->end, best.id, left->previous, right->next};
        right->next = NONE;
        if (left->next != NONE) symbols[left->next].previous = best.left;
        if (!propose(tokenizer, merger, left->previous) || !propose(tokenizer, merger, best.left))
            return false;
    }
    return true;
}

static bool write_ids(const lap_tokenizer *tokenizer, const lap_merger *merger, lap_ids *ids) {
    const lap_text word = lap_text_in(&merger->word);
    if (!LAP_RESERVE(ids, word.length)) return false;
    bool after_unknown = false;
    for (int32_t i = merger->symbols.count ? 0 : NONE; i != NONE; i = merger->symbols.items[i].next) {
        const symbol *s = &merger->symbols.items[i];
        const lap_text text = lap_text_slice(word, (size_t)s->start, (size_t)s->end);
        const bool unknown = s->id == NONE && !has_byte_tokens(tokenizer, text);
        if (s->id != NONE) {
            ids->items[ids->count++] = s->id;
        } else if (!unknown) {
            for (size_t b = 0; b < text.length; b++)
                ids->items[ids->count++] = tokenizer->byte_tokens[(uint8_t)text.data[b]];
        } else if (tokenizer->unknown != NONE && !(after_unknown && tokenizer->fuses_unknown)) {
            ids->items[ids->count++] = tokenizer->unknown;
        }
        after_unknown = unknown;
    }
    return true;
}

bool lap_bpe(const lap_tokenizer *tokenizer, lap_merger *merger, lap_text word, lap_ids *ids) {
    if (word.length > INT32_MAX) return false;
    int32_t whole = tokenizer->whole_words ? lap_map_get(&tokenizer->ids, word.data, word.length) : NONE;
    if (whole != NONE) return LAP_PUSH(ids, whole);
    return cut_into_symbols(tokenizer, merger, word) && merge_symbols(tokenizer, merger) &&
           write_ids(tokenizer, merger, ids);
}

void lap_merger_free(lap_merger *merger) {
    free(merger->word.items);
    free(merger->symbols.items);
    free(merger->heap.items);
}
