// Encoding what a chat template has rendered.
#ifndef LAP_TEXT_ENCODE_H
#define LAP_TEXT_ENCODE_H

#include "text/added.h"

// The arrays are as in lap_added_search. No BOS is added: the template alone decides on one, as in
// transformers.
lap_status lap_encode_prompt(const lap_tokenizer *tokenizer, lap_text text, const uint8_t *literal,
                             const bool *markup, lap_tokens *tokens, lap_error *error);

#endif
