// Cutting text into words with regular expressions.
#ifndef LAP_TEXT_SPLIT_H
#define LAP_TEXT_SPLIT_H

#include "base/arena.h"
#include "base/error.h"
#include "text/utf8.h"

typedef struct lap_pattern {
    const char *source; // as the file has it
    struct pcre2_real_code_8 *code;
} lap_pattern;

lap_status lap_pattern_compile(lap_arena *arena, lap_text source, lap_pattern *pattern, lap_error *error);
void lap_pattern_free(lap_pattern *pattern);

// What one thread needs to search one text. Start from a zeroed one.
typedef struct lap_searcher {
    struct pcre2_real_match_data_8 *match;
    struct pcre2_real_match_context_8 *context;
    uint64_t steps_left;
    size_t position;
} lap_searcher;

// Lets later searches do an amount of work in proportion to `length`, and no more, whatever the pattern.
void lap_searcher_allow(lap_searcher *searcher, size_t length);
void lap_searcher_free(lap_searcher *searcher);

// Finds the first match from `at` on that ends after `at`. If there is none, both bounds are the text's
// length.
lap_status lap_search(lap_searcher *searcher, const lap_pattern *pattern, lap_text text, size_t at,
                      size_t *start, size_t *end, lap_error *error);

#endif
