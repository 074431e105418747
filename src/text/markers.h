// Tokens that are known by their spelling: those that end a text, and those that mark up a conversation.
#ifndef LAP_TEXT_MARKERS_H
#define LAP_TEXT_MARKERS_H

#include "text/tokenizer.h"

// Ids outside the vocabulary, repeats, and those past LAP_MAX_STOPS are passed over.
void lap_stop_add(lap_tokenizer *tokenizer, int64_t id);
// Adds the added tokens whose names are known to end a text or a turn: all, or those that `source` spells.
void lap_stop_add_known(lap_tokenizer *tokenizer, const char *source);
bool lap_stop_is_known(const lap_tokenizer *tokenizer, int32_t id);

// SentencePiece models, and GGUF files, may hold the marks of a turn as user-defined or ordinary tokens,
// which a message could then spell, and an answer print.
void lap_markers_make_special(lap_tokenizer *tokenizer);

// Whether a text looks like <think> or [INST].
bool lap_is_tag(lap_text text);

// Flags, by id, the tags that are added but not special, and with which a chat template marks up a
// conversation. Other added tokens, such as <table> or a run of spaces, are words. False if memory runs out.
bool lap_markup_find(const lap_tokenizer *tokenizer, lap_text source, bool *markup);

#endif
