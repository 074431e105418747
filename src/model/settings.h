// Reading a model's settings: config.json, params.json, or a GGUF's metadata seen as a JSON object.
#ifndef LAP_MODEL_SETTINGS_H
#define LAP_MODEL_SETTINGS_H

#include "base/json.h"
#include "format/locate.h"
#include "model/model.h"

#define LAP_DEFAULT_ROPE_BASE 10000.0F

#define LAP_KEY_TEMPERATURE "general.sampling.temp"
#define LAP_KEY_TOP_K "general.sampling.top_k"
#define LAP_KEY_TOP_P "general.sampling.top_p"
#define LAP_KEY_MIN_P "general.sampling.min_p"
#define LAP_KEY_REPEAT_PENALTY "general.sampling.penalty_repeat"
#define LAP_KEY_REPEAT_WINDOW "general.sampling.penalty_last_n"

// With these, no size that is derived from a config overflows 64 bits.
enum {
    LAP_MAX_LAYERS = 1 << 10,
    LAP_MAX_WIDTH = 1 << 16,
    LAP_MAX_HIDDEN = 1 << 18,
    LAP_MAX_HEADS = 1 << 10,
    LAP_MAX_HEAD_SIZE = 512,
    LAP_MAX_TAPS = 64,
    LAP_MAX_VOCABULARY = 1 << 21,
    LAP_MAX_TRAINED_CONTEXT = 1 << 24, // f32 tells no more positions apart
};

// These leave `*value` alone if the key is absent or null, and fail if it holds the wrong kind of value.
lap_status lap_setting_size(const lap_json *settings, const char *key, int32_t limit, int32_t *value,
                            lap_error *error);
lap_status lap_setting_positive(const lap_json *settings, const char *key, float *value, lap_error *error);
lap_status lap_setting_flag(const lap_json *settings, const char *key, bool *value, lap_error *error);
lap_status lap_setting_text(const lap_json *settings, const char *key, const char **value, lap_error *error);
lap_status lap_setting_number(const lap_json *settings, const char *key, float low, float high, float *value,
                              lap_error *error);

// As lap_setting_positive, for the keys in which 0 stands for "not given".
lap_status lap_setting_unless_zero(const lap_json *settings, const char *key, float *value, lap_error *error);

// Fails if a number is given and is not the only one that we can run.
lap_status lap_setting_expect(const lap_json *settings, const char *key, double expected, lap_error *error);

// Whether a key holds something other than false, 0 or nothing.
bool lap_setting_is_set(const lap_json *settings, const char *key);

// Fails if any of the keys, which end with NULL, is set.
lap_status lap_settings_refuse(const lap_json *settings, const char *const *keys, lap_error *error);

// A whole number from 0, or leaves `*value` alone as above.
lap_status lap_setting_count(const lap_json *settings, const char *key, int32_t limit, int32_t *value,
                             lap_error *error);

// These give `settings` more members, which hide those that have the same keys. `more` may be NULL.
lap_status lap_settings_add(lap_arena *arena, lap_json *settings, const lap_json *more, lap_error *error);
lap_status lap_settings_put(lap_arena *arena, lap_json *settings, const char *key, lap_json value,
                            lap_error *error);

// Reads what every kind of file has a key for: the sizes, the norms' epsilon and RoPE's base. What `config`
// holds already serves as the default, and its family is set.
lap_status lap_settings_read(const lap_json *settings, lap_source_kind kind, lap_config *config,
                             lap_error *error);

#endif
