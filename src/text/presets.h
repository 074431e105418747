// The byte-level pre-tokenizers that GGUF files name in tokenizer.ggml.pre.
#ifndef LAP_TEXT_PRESETS_H
#define LAP_TEXT_PRESETS_H

#include "text/tokenizer.h"

#define LAP_PATTERN_GPT2 "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define LAP_PATTERN_DIGIT "\\p{N}"

// These also cut a word where its case changes.
#define LAP_CAPITALS "[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LAP_SMALL "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define LAP_CASED_WITH(ending, digits)                                                         \
    LAP_CAPITALS "*" LAP_SMALL "+" ending "|" LAP_CAPITALS "+" LAP_SMALL "*" ending "|" digits \
                 "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define LAP_PATTERN_GPT4O LAP_CASED_WITH("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "\\p{N}{1,3}")
#define LAP_PATTERN_TEKKEN LAP_CASED_WITH("", "\\p{N}")

// Sets the patterns, `whole_words`, the normal form and whether a BOS is added. An unknown name is refused.
lap_status lap_preset_apply(lap_tokenizer *tokenizer, lap_text name, lap_error *error);

// The name of a preset that cuts words as the tokenizer does, or NULL.
const char *lap_preset_name(const lap_tokenizer *tokenizer);

// True for the presets' patterns that leave no text between their matches.
bool lap_pattern_takes_all(lap_text source);

#endif
