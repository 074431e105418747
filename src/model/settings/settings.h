// The settings of a model while its family reads them, and the ones that every kind of file has.
#ifndef LAP_MODEL_SETTINGS_SETTINGS_H
#define LAP_MODEL_SETTINGS_SETTINGS_H

#include "format/locate.h"
#include "model/family.h"
#include "model/settings/values.h"

#define LAP_DEFAULT_ROPE_BASE 10000.0F

// With these, no size that is derived from a config overflows 64 bits.
enum {
    LAP_MAX_LAYERS = 1 << 10,
    LAP_MAX_WIDTH = 1 << 16,
    LAP_MAX_HIDDEN = 1 << 18,
    LAP_MAX_HEADS = 1 << 10,
    LAP_MAX_HEAD_SIZE = 512,
    LAP_MAX_VOCABULARY = 1 << 21,
    LAP_MAX_TRAINED_CONTEXT = 1 << 24, // f32 tells no more positions apart
};

typedef struct lap_settings {
    lap_json json; // config.json over the family's defaults, params.json, or a GGUF's metadata
    lap_source_kind kind;
    lap_model *model;   // whose family is known
    lap_config *config; // the model's
    lap_arena *scratch; // freed once the model is open
    lap_error *error;
} lap_settings;

// Reads the sizes, the norms' epsilon, RoPE's base and the family's own settings, and gives the model its
// layers, all with full attention. What the config holds already serves as the default. A vocabulary or a
// hidden size that stays 0 is later taken from the tensors.
lap_status lap_settings_read_sizes(lap_settings *s);

// Gives the config's sliding window to the layers from `first` on, but not to the last of each `period`, if
// that is above 0.
void lap_settings_slide(lap_settings *s, int32_t first, int32_t period);

// Fails if one of the keys, which end with NULL, is set and is not among the family's own settings. They are
// spelled as in lap_own_setting.
lap_status lap_settings_refuse_unless_own(const lap_settings *s, const char *const *keys);

// The family's spelling of a key of config.json.
const char *lap_config_key(const lap_family *family, const char *usual);

// `LAP_GGUF_KEY(config, "block_count")` is "llama.block_count", until the end of the expression.
typedef struct lap_key {
    char text[64];
} lap_key;
lap_key lap_gguf_key(const lap_family *family, const char *key);
#define LAP_GGUF_KEY(config, key) lap_gguf_key((config)->family, key).text

#endif
