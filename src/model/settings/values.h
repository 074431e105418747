// Typed values from a model's settings: config.json, params.json, or a GGUF's metadata seen as a JSON object.
#ifndef LAP_MODEL_SETTINGS_VALUES_H
#define LAP_MODEL_SETTINGS_VALUES_H

#include "base/json.h"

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

#endif
