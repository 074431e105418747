// How a model's makers say to sample it.
#include <float.h>

#include "base/arith.h"
#include "model/load/loader.h"
#include "model/settings/metadata.h"

enum { MAX_TEMPERATURE = 1000 };

typedef struct key_names {
    const char *temperature, *top_k, *top_p, *min_p, *repeat_penalty;
} key_names;

static const key_names hugging_face_keys = {"temperature", "top_k", "top_p", "min_p", "repetition_penalty"};
static const key_names gguf_keys = {LAP_KEY_TEMPERATURE, LAP_KEY_TOP_K, LAP_KEY_TOP_P, LAP_KEY_MIN_P,
                                    LAP_KEY_REPEAT_PENALTY};

static const lap_sampling_defaults transformers_defaults = {
    .temperature = 1, .top_k = 50, .top_p = 1, .min_p = 0, .repeat_penalty = 1};

// What changes the tokens that transformers picks, and that we cannot do.
static const struct {
    const char *key;
    enum { UNLESS_EMPTY, UNLESS_ONE, IF_GIVEN } refused;
    bool only_in_sampling;
} unsupported[] = {
    {"num_beams", UNLESS_ONE, false},
    {"guidance_scale", UNLESS_ONE, false},
    {"encoder_repetition_penalty", UNLESS_ONE, false},
    {"forced_bos_token_id", IF_GIVEN, false},
    {"penalty_alpha", UNLESS_EMPTY, false},
    {"dola_layers", UNLESS_EMPTY, false},
    {"no_repeat_ngram_size", UNLESS_EMPTY, false},
    {"encoder_no_repeat_ngram_size", UNLESS_EMPTY, false},
    {"bad_words_ids", UNLESS_EMPTY, false},
    {"force_words_ids", UNLESS_EMPTY, false},
    {"constraints", UNLESS_EMPTY, false},
    {"sequence_bias", UNLESS_EMPTY, false},
    {"suppress_tokens", UNLESS_EMPTY, false},
    {"begin_suppress_tokens", UNLESS_EMPTY, false},
    {"min_length", UNLESS_EMPTY, false},
    {"min_new_tokens", UNLESS_EMPTY, false},
    {"exponential_decay_length_penalty", UNLESS_EMPTY, false},
    {"stop_strings", UNLESS_EMPTY, false},
    {"token_healing", UNLESS_EMPTY, false},
    {"watermarking_config", UNLESS_EMPTY, false},
    {"typical_p", UNLESS_ONE, true},
    {"top_h", UNLESS_EMPTY, true},
    {"epsilon_cutoff", UNLESS_EMPTY, true},
    {"eta_cutoff", UNLESS_EMPTY, true},
};

static lap_status read_values(const lap_json *settings, const key_names *keys,
                              lap_sampling_defaults *sampling, lap_error *error) {
    LAP_TRY(
        lap_setting_number(settings, keys->temperature, 0, MAX_TEMPERATURE, &sampling->temperature, error));
    LAP_TRY(lap_setting_number(settings, keys->top_p, 0, 1, &sampling->top_p, error));
    LAP_TRY(lap_setting_number(settings, keys->min_p, 0, 1, &sampling->min_p, error));
    LAP_TRY(lap_setting_positive(settings, keys->repeat_penalty, &sampling->repeat_penalty, error));
    // In the files 0 keeps the likeliest token alone, and in lap_generate_options it keeps all.
    if (sampling->top_p == 0) sampling->top_p = FLT_MIN;
    if (lap_json_get(settings, keys->top_k)) sampling->top_k = 0; // which -1 also means
    return lap_setting_count(settings, keys->top_k, INT32_MAX, &sampling->top_k, error);
}

static bool has_effect(const lap_json *settings, size_t row) {
    const char *key = unsupported[row].key;
    switch (unsupported[row].refused) {
    case UNLESS_ONE: return lap_setting_expect(settings, key, 1, NULL) != LAP_OK;
    case IF_GIVEN: return lap_json_get(settings, key) != NULL;
    default: return lap_setting_is_set(settings, key);
    }
}

// Without do_sample transformers is greedy, but then the makers have not chosen, and most files lack it.
lap_status lap_load_hugging_face_sampling(lap_loader *loader, const lap_json *settings) {
    lap_sampling_defaults *sampling = &loader->model->info.sampling;
    bool samples = false;
    LAP_TRY(lap_setting_flag(settings, "do_sample", &samples, loader->error));
    if (samples) *sampling = transformers_defaults;
    LAP_TRY(read_values(settings, &hugging_face_keys, sampling, loader->error));
    if (!samples && lap_json_get(settings, "do_sample")) sampling->temperature = 0;
    for (size_t i = 0; i < LAP_COUNT(unsupported); i++)
        if ((samples || !unsupported[i].only_in_sampling) && has_effect(settings, i))
            return LAP_FAIL(loader->error, LAP_ERROR_UNSUPPORTED,
                            "the model sets %s, which is not supported; remove that key to run without it",
                            unsupported[i].key);
    return LAP_OK;
}

lap_status lap_load_gguf_sampling(lap_loader *loader, const lap_json *settings) {
    static const char *const other_samplers[] = {
        "general.sampling.mirostat", "general.sampling.xtc_probability", "general.sampling.sequence", NULL};
    lap_sampling_defaults *sampling = &loader->model->info.sampling;
    LAP_TRY(lap_settings_refuse(settings, other_samplers, loader->error));
    LAP_TRY(read_values(settings, &gguf_keys, sampling, loader->error));
    int32_t window = INT32_MAX;
    LAP_TRY(lap_setting_count(settings, LAP_KEY_REPEAT_WINDOW, INT32_MAX, &window, loader->error));
    if (window == 0) sampling->repeat_penalty = 1;
    bool penalizes = sampling->repeat_penalty > 0 && sampling->repeat_penalty != 1;
    if (!penalizes || window >= loader->model->config.trained_context) return LAP_OK;
    return LAP_FAIL(loader->error, LAP_ERROR_UNSUPPORTED,
                    "the model sets " LAP_KEY_REPEAT_WINDOW ", and only the whole context is supported");
}
