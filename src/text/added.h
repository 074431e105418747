// Finding added tokens, such as <|eot_id|>, in text.
#ifndef LAP_TEXT_ADDED_H
#define LAP_TEXT_ADDED_H

#include "text/tokenizer.h"

// Adds a token to one of the tokenizer's tries.
lap_status lap_added_insert(lap_map *trie, lap_text text, int32_t id, lap_error *error);

// What a byte of text may be no part of.
enum { LAP_NO_SPECIAL = 1, LAP_NO_MARKUP = 2 };

typedef struct lap_added_search {
    const lap_tokenizer *tokenizer;
    lap_text text;
    bool normalized;
    // NULL, or those flags for each byte of the raw text. They do not survive normalization, so where there
    // are any, every special token is sought in the raw text.
    const uint8_t *literal;
    const bool *markup; // NULL, or by id whether a token is markup, which is then sought in the same way
} lap_added_search;

typedef struct lap_added_match {
    int32_t id;
    size_t start, end;
} lap_added_match;

// The longest token that starts at `at`; the id is -1 if there is none.
lap_added_match lap_added_at(const lap_added_search *search, size_t at);

// The next token from `at` on, with the white space that it takes; or id -1, at the end of the text.
lap_added_match lap_added_next(const lap_added_search *search, size_t at);

#endif
