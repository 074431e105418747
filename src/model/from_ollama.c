// Ollama has a converter of its own. This gives its files' metadata the keys that llama.cpp's would have
// written, and what Ollama's code knows without them. Files do not say who wrote them, but their keys show
// it.
#include "base/arith.h"
#include "model/loader.h"
#include "model/settings.h"

#define KEY(ending) lap_gguf_key(loader->model->config.family, ending).text

enum { GEMMA_1B_LAYERS = 26, GEMMA_4B_LAYERS = 34, GEMMA_12B_LAYERS = 48 };
enum { GEMMA_SCALED_CONTEXT = 131072, GEMMA_ROPE_FACTOR = 8, GEMMA_2_SOFT_CAP = 30 };

static const struct {
    const char *ollama, *usual;
} spellings[] = {
    {"rope.global.freq_base", "rope.freq_base"},
    {"rope.local.freq_base", "rope.freq_base_swa"},
    {"rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"},
    {"rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"},
    {"rope.scaling.extrapolation_factor", "rope.scaling.yarn_ext_factor"},
};

static const lap_json *get(const lap_loader *loader, const lap_json *settings, const char *ending) {
    return lap_json_get(settings, KEY(ending));
}

// 0 if the key holds no number.
static double number(const lap_loader *loader, const lap_json *settings, const char *ending) {
    const lap_json *value = get(loader, settings, ending);
    return lap_json_is(value, LAP_JSON_NUMBER) ? value->number : 0;
}

static lap_status drop(lap_loader *loader, lap_json *settings, const char *ending) {
    return lap_settings_put(&loader->scratch, settings, KEY(ending), (lap_json){0}, loader->error);
}

static lap_status supply(lap_loader *loader, lap_json *settings, const char *ending, lap_json value) {
    if (get(loader, settings, ending)) return LAP_OK;
    return lap_settings_put(&loader->scratch, settings, KEY(ending), value, loader->error);
}

static lap_status supply_number(lap_loader *loader, lap_json *settings, const char *ending, double value) {
    return supply(loader, settings, ending, (lap_json){LAP_JSON_NUMBER, .number = value});
}

static lap_status amend_gemma(lap_loader *loader, lap_json *settings) {
    if (get(loader, settings, "attention.layer_norm_rms_epsilon") &&
        !get(loader, settings, "rope.local.freq_base") && !get(loader, settings, "vision.block_count"))
        return LAP_OK;
    LAP_TRY(supply_number(loader, settings, "attention.layer_norm_rms_epsilon", 1e-6));
    LAP_TRY(supply_number(loader, settings, "rope.freq_base", 1e6));
    // Its first converter, which wrote rope.global.freq_base, gave Gemma 2's cap to the models that have
    // none.
    double layers = number(loader, settings, "block_count");
    if (number(loader, settings, "final_logit_softcapping") == GEMMA_2_SOFT_CAP &&
        (layers == GEMMA_1B_LAYERS || get(loader, settings, "rope.global.freq_base")))
        LAP_TRY(drop(loader, settings, "final_logit_softcapping"));
    // It never writes the linear scaling that the sizes from 4B up have.
    bool scaled = layers == GEMMA_4B_LAYERS || layers == GEMMA_12B_LAYERS || layers == LAP_GEMMA_27B_LAYERS ||
                  number(loader, settings, "context_length") >= GEMMA_SCALED_CONTEXT;
    return scaled ? supply_number(loader, settings, "rope.scaling.factor", GEMMA_ROPE_FACTOR) : LAP_OK;
}

lap_status lap_amend_ollama(lap_loader *loader, lap_json *settings) {
    const lap_family *family = loader->model->config.family;
    for (size_t i = 0; i < LAP_COUNT(spellings); i++) {
        const lap_json *value = get(loader, settings, spellings[i].ollama);
        if (value) LAP_TRY(supply(loader, settings, spellings[i].usual, *value));
    }
    // A Llama with a head size of its own is said to turn width / heads elements, though it turns them all.
    if (get(loader, settings, "attention.head_dim") && !family->long_rope)
        LAP_TRY(drop(loader, settings, "rope.dimension_count"));
    // This may be the size before rounding, so the tensors' is taken.
    if (family->convolves) LAP_TRY(drop(loader, settings, "feed_forward_length"));
    return family->scales_embedding ? amend_gemma(loader, settings) : LAP_OK;
}
