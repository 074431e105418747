// A language model's weights, mapped from its files.
#ifndef LAPILLI_MODEL_H
#define LAPILLI_MODEL_H

#include "lapilli/asset.h"

typedef struct lap_model lap_model;

// How a model's makers say to sample it, with the meanings of lap_generate_options. A negative value is one
// that its files leave open. This struct never grows.
typedef struct lap_sampling_defaults {
    float temperature, top_p, min_p, repeat_penalty;
    int32_t top_k;
} lap_sampling_defaults;

typedef struct lap_model_info {
    const char *name;
    const char *architecture;
    const char *format;  // "gguf", "safetensors", "pytorch" or "executorch"
    uint64_t parameters; // 0 for an ExecuTorch program, which does not say
    uint64_t weight_bytes;
    int32_t layers;
    int32_t vocabulary;
    int32_t trained_context;
    const int32_t *stop_tokens; // as the model's own files list them; its tokenizer may know more
    size_t stop_token_count;
    int32_t longest_context;        // what an ExecuTorch program was exported for; 0 if there is no limit
    lap_sampling_defaults sampling; // from generation_config.json, or a GGUF's general.sampling keys
} lap_model_info;

// For programs only. The first two are as in lap_module_options.
typedef struct lap_model_options {
    size_t size;
    const char *const *data_paths;
    const char *weights;
    const char *method; // by default "forward", or else the first
} lap_model_options;

// `path` is a GGUF file (any part of a split one), a Hugging Face folder, a Meta checkpoint folder, the
// weights file in such a folder, or an ExecuTorch program.
LAP_API lap_status lap_model_open(const char *path, lap_model **model, lap_error *error);
LAP_API lap_status lap_model_open_with(const char *path, const lap_model_options *options, lap_model **model,
                                       lap_error *error);
// The assets are a GGUF file's parts in order, or an ExecuTorch program and then its data files.
LAP_API lap_status lap_model_open_assets(const lap_asset *assets, size_t count,
                                         const lap_model_options *options, lap_model **model,
                                         lap_error *error);
LAP_API void lap_model_close(lap_model *model);

LAP_API const lap_model_info *lap_model_describe(const lap_model *model);

// What the command line samples with: the model's own settings, with each that it leaves open filled in.
LAP_API lap_sampling_defaults lap_model_default_sampling(const lap_model *model);

// The weights are mapped, not copied. This fails with LAP_ERROR_IO if one of the model's files has been
// written to or cut short since it was opened. Contexts ask it before they read weights.
LAP_API lap_status lap_model_check_files(const lap_model *model, lap_error *error);

// Refuses a model by its settings alone, so that weights which could not run need not be downloaded. `data`
// is its config.json, or any number of the first bytes of its GGUF file. LAP_OK promises nothing.
LAP_API lap_status lap_model_check_settings(const void *data, size_t size, lap_error *error);

#endif
