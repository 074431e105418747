// A tokenizer as GGUF metadata.
#ifndef LAP_TEXT_TO_GGUF_H
#define LAP_TEXT_TO_GGUF_H

#include "format/gguf_writer.h"
#include "lapilli/model.h"
#include "lapilli/tokenizer.h"

// Puts every `tokenizer.*` key, the chat template included. The vocabulary is padded to the model's, and the
// model's stop tokens join the tokenizer's. Fails if GGUF cannot describe the tokenizer.
lap_status lap_tokenizer_to_gguf(const lap_tokenizer *tokenizer, const lap_model_info *model,
                                 lap_gguf_writer *writer, lap_error *error);

#endif
