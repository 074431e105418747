// The byte-level pre-tokenizers that GGUF files name in tokenizer.ggml.pre.
#ifndef LAP_TEXT_PRESETS_H
#define LAP_TEXT_PRESETS_H

#include "text/tokenizer.h"

#define LAP_PATTERN_GPT2 "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define LAP_PATTERN_DIGIT "\\p{N}"

// Sets the patterns, `whole_words`, the normal form and whether a BOS is added. An unknown name is refused.
lap_status lap_preset_apply(lap_tokenizer *tokenizer, lap_text name, lap_error *error);

// The name of a preset that cuts words as the tokenizer does, or NULL.
const char *lap_preset_name(const lap_tokenizer *tokenizer);

// True for the presets' patterns that leave no text between their matches.
bool lap_pattern_takes_all(lap_text source);

#endif
