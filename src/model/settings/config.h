// Readers for the parts of a Hugging Face config.json that families share. All but the first come after
// lap_settings_read_sizes.
#ifndef LAP_MODEL_SETTINGS_CONFIG_H
#define LAP_MODEL_SETTINGS_CONFIG_H

#include "model/settings/settings.h"

// Fails if the key names another activation than the one that the family's graph has.
lap_status lap_config_expect_activation(const lap_settings *s, const char *key, const char *expected);

// Reads layer_types, if it is given. Besides "full_attention" it may hold `name`, unless that is NULL, which
// stands for `kind`.
lap_status lap_config_read_layer_types(lap_settings *s, const char *name, lap_layer_kind kind);

// Reads sliding_window, for the layers that layer_types lists or else those that lap_settings_slide picks.
lap_status lap_config_read_window(lap_settings *s, int32_t first, int32_t period);

// The same, for the layers from max_window_layers on, and only with use_sliding_window.
lap_status lap_config_read_late_window(lap_settings *s);

// Fails on a sliding_window that would hide any token.
lap_status lap_config_refuse_window(const lap_settings *s);

// RoPE on whole heads, unscaled or with linear, Llama 3 or YaRN scaling.
lap_status lap_config_read_rope(lap_settings *s);

// One such RoPE for the layers with full attention, and another for the sliding ones.
lap_status lap_config_read_two_ropes(lap_settings *s, float default_local_base);

// The parts of lap_config_read_rope, for a family that adds to it. `rope` is the object with RoPE's
// settings, or NULL if there is none.
lap_status lap_config_find_rope(const lap_settings *s, const lap_json **rope);
lap_status lap_config_read_partial_rope(lap_settings *s, const lap_json *rope);
// Also reads the base. The type is "default" if none is named.
lap_status lap_config_read_rope_type(const lap_settings *s, const lap_json *rope, lap_rotation *rotation,
                                     const char **type);
lap_status lap_config_read_rope_scaling(const lap_settings *s, const lap_json *rope, const char *type,
                                        lap_rotation *rotation);
// The context's length before scaling.
lap_status lap_config_read_original_context(const lap_settings *s, const lap_json *rope, int32_t *original);

#endif
