// What a family of models declares. The loaders, the graph and `export` work from this alone, and each
// family is one file in families/.
#ifndef LAP_MODEL_FAMILY_H
#define LAP_MODEL_FAMILY_H

#include "model/model.h"

struct lap_builder;     // model/blocks/builder.h
struct lap_declarer;    // model/weights.h
struct lap_gguf_writer; // format/gguf_writer.h
struct lap_settings;    // model/settings/settings.h

// A setting that the config has no field for. It is read from either kind of file into the config's `own`,
// where it must be given, and `export` writes it back.
typedef struct lap_own_setting {
    const char *gguf;         // the key, without the architecture before it
    const char *hugging_face; // the key in config.json
    int32_t limit;            // of a whole number from 1; 0 for a positive real number
} lap_own_setting;

// A key of config.json that a family spells differently from the others.
typedef struct lap_spelling {
    const char *usual, *own;
} lap_spelling;

enum { LAP_MAX_SPELLINGS = 4 };

typedef struct lap_family {
    const char *name;
    const char *model_type, *class_name; // in config.json
    const char *architecture;            // in GGUF, where it also starts the model's keys

    // Settings. A reader calls lap_settings_read_sizes, and then reads the kinds of the layers and RoPE.
    const char *defaults; // those of transformers for config.json, as JSON
    lap_spelling spellings[LAP_MAX_SPELLINGS];
    lap_own_setting own[LAP_MAX_OWN_SETTINGS];
    lap_status (*read_config)(struct lap_settings *settings);   // config.json
    lap_status (*read_metadata)(struct lap_settings *settings); // GGUF, by llama.cpp's converter or Ollama's
    lap_status (*read_params)(struct lap_settings *settings);   // Meta's params.json; may be NULL
    // Writes attention.head_count_kv, whose form differs by family, and any key that follows neither from
    // the config's fields nor from `own`.
    void (*write_metadata)(const lap_model *model, struct lap_gguf_writer *writer);

    // Weights. Those outside the layers include token_embd, and after it output.
    void (*declare_model)(struct lap_declarer *d);
    void (*declare_layer)(struct lap_declarer *d);
    lap_rope_pairs gguf_pairs; // the order of a head's rows in GGUF's query and key matrices
    // Brings the values of an f32 weight from another kind of file to what GGUF would hold. May be NULL.
    void (*convert)(const struct lap_weight *weight, float *values);

    // The graph: from the tokens to the last layer's output, and from that to the logits.
    lap_value (*decoder)(struct lap_builder *b);
    lap_value (*head)(const struct lap_builder *b, lap_value x);
} lap_family;

// For `defaults`.
#define LAP_JSON_TEXT(...) #__VA_ARGS__

#endif
