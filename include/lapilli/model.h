// A language model's weights, mapped from its files.
#ifndef LAPILLI_MODEL_H
#define LAPILLI_MODEL_H

#include "lapilli/status.h"

typedef struct lap_model lap_model;

typedef struct lap_model_info {
    const char *name;
    const char *architecture;
    const char *format; // "gguf", "safetensors" or "pytorch"
    uint64_t parameters;
    uint64_t weight_bytes;
    int32_t layers;
    int32_t vocabulary;
    int32_t trained_context;
    const int32_t *stop_tokens; // as the model's own files list them; its tokenizer may know more
    size_t stop_token_count;
} lap_model_info;

// `path` is a GGUF file (any part of a split one), a Hugging Face folder, a Meta checkpoint folder, or the
// weights file in such a folder. The files must not change while the model is open.
LAP_API lap_status lap_model_open(const char *path, lap_model **model, lap_error *error);
LAP_API void lap_model_close(lap_model *model);

LAP_API const lap_model_info *lap_model_describe(const lap_model *model);

#endif
