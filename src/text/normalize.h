// Rewriting text into the form that a vocabulary was trained on.
#ifndef LAP_TEXT_NORMALIZE_H
#define LAP_TEXT_NORMALIZE_H

#include "text/tokenizer.h"

// Room for the results. Start from a zeroed one.
typedef struct lap_normalizer {
    lap_bytes composed, mapped, spaced, completed;
} lap_normalizer;

// Both replace valid UTF-8 by valid UTF-8, which lasts until the next call of the same function.

// The rules that apply before normalized added tokens are sought.
lap_status lap_normalize(const lap_tokenizer *tokenizer, lap_normalizer *normalizer, lap_text *text,
                         lap_error *error);
// Those that apply to each stretch between such tokens. `first` says that it starts the whole text.
lap_status lap_normalize_stretch(const lap_tokenizer *tokenizer, lap_normalizer *normalizer, bool first,
                                 lap_text *text, lap_error *error);

void lap_normalizer_free(lap_normalizer *normalizer);

#endif
