// The families of models that are read. Each says only how it departs from Llama.
#ifndef LAP_MODEL_FAMILY_H
#define LAP_MODEL_FAMILY_H

#include "graph/graph.h"

// Which layers have a sliding window, where the model gives one and does not list them.
typedef enum lap_windows {
    LAP_WINDOWS_NEVER,
    LAP_WINDOWS_ALL,
    LAP_WINDOWS_LATE,  // those from max_window_layers on, and only with use_sliding_window
    LAP_WINDOWS_LOCAL, // five of every six, and they have a RoPE of their own
} lap_windows;

typedef struct lap_family {
    const char *name;
    const char *model_type, *class_name; // in config.json
    const char *architecture;            // in GGUF, where it also starts every key
    const char *defaults;                // transformers' own for config.json, as JSON
    // Pairs of Llama's name for a tensor or a setting and this family's; ends with NULL.
    const char *const *spellings;

    lap_rope_pairs gguf_pairs;
    lap_gate_activation activation;
    lap_windows windows;
    bool biases;           // on the query, key and value, always
    bool head_norms;       // on each query and key head, before RoPE
    bool result_norms;     // on each block's result, before it joins the residual
    bool scales_embedding; // by the square root of the width
    bool norms_less_one;   // Hugging Face stores a norm's weights less 1
    bool stacks;           // query, key and value are stored as one matrix, and so are gate and up
    bool long_rope;        // RoPE may turn only part of a head, and have factors for long contexts
    bool convolves;        // some layers have a gated short convolution in place of attention
} lap_family;

extern const lap_family lap_families[]; // Llama first; ends with a zeroed one

// By any of its three names. GGUF has no name of its own for Mistral, which is then a Llama.
lap_status lap_family_find(const char *name, const lap_family **family, lap_error *error);

// The family's word for what Llama calls `name`.
const char *lap_family_spell(const lap_family *family, const char *name);

// `lap_gguf_key(family, "block_count").text` is "llama.block_count".
typedef struct lap_key {
    char text[64];
} lap_key;
lap_key lap_gguf_key(const lap_family *family, const char *ending);

#endif
