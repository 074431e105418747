// Readers for the parts of a GGUF's metadata that families share. Keys are given without the architecture
// before them.
#ifndef LAP_MODEL_SETTINGS_METADATA_H
#define LAP_MODEL_SETTINGS_METADATA_H

#include "model/settings/settings.h"

// These are whole keys, the same in every family.
#define LAP_KEY_TEMPERATURE "general.sampling.temp"
#define LAP_KEY_TOP_K "general.sampling.top_k"
#define LAP_KEY_TOP_P "general.sampling.top_p"
#define LAP_KEY_MIN_P "general.sampling.min_p"
#define LAP_KEY_REPEAT_PENALTY "general.sampling.penalty_repeat"
#define LAP_KEY_REPEAT_WINDOW "general.sampling.penalty_last_n"

// NULL if the key is absent. Booleans are numbers, and an array holds only numbers.
const lap_json *lap_metadata_get(const lap_settings *s, const char *key);

// These amend the metadata before it is read, mostly where Ollama's converter departs from llama.cpp's.
lap_status lap_metadata_put(lap_settings *s, const char *key, lap_json value);
lap_status lap_metadata_remove(lap_settings *s, const char *key);
// These two leave a key that is present alone.
lap_status lap_metadata_supply(lap_settings *s, const char *key, lap_json value);
lap_status lap_metadata_alias(lap_settings *s, const char *key, const char *other_spelling);

// The rest come after lap_settings_read_sizes.

// `array`, the value of `key`, has a number for each layer. Those with `entry` become `kind`, and the
// others must have `other`.
lap_status lap_metadata_mark_layers(lap_settings *s, const char *key, const lap_json *array,
                                    lap_layer_kind kind, int32_t entry, int32_t other);

// Reads attention's scale and sliding window, and refuses heads of several sizes. `period` is for
// lap_settings_slide, where the file gives no pattern.
lap_status lap_metadata_read_attention(lap_settings *s, int32_t period);

// RoPE on whole heads, unscaled or with linear or YaRN scaling. The scalings that have a factor for each
// frequency are stored as tensors, which the loader takes.
lap_status lap_metadata_read_rope(lap_settings *s);

// The RoPE of sliding layers, in a family where they have their own.
lap_status lap_metadata_read_local_rope(lap_settings *s);

// The parts of lap_metadata_read_rope, for a family that adds to it.
lap_status lap_metadata_read_partial_rope(lap_settings *s);
// Reads linear scaling, and refuses any other type but `allowed`, whose settings the caller reads.
lap_status lap_metadata_read_rope_scaling(lap_settings *s, const char *allowed);
// The context's length before scaling.
lap_status lap_metadata_read_original_context(const lap_settings *s, int32_t *original);

#endif
