#include "export/mix.h"

#include <strings.h>

#include "base/arith.h"

static const lap_mix mixes[] = {
    {"f16", 1, LAP_F16, LAP_F16, LAP_F16},
    {"q8_0", 7, LAP_Q8_0, LAP_Q8_0, LAP_Q8_0},
    {"q4_0", 2, LAP_Q4_0, LAP_Q6_K, LAP_Q4_0},
    {"q4_k_m", 15, LAP_Q4_K, LAP_Q6_K, LAP_Q6_K},
};

lap_status lap_mix_find(const char *name, const lap_mix **mix, lap_error *error) {
    for (*mix = mixes; *mix < mixes + LAP_COUNT(mixes); ++*mix)
        if (!name || strcasecmp(name, (*mix)->name) == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "cannot export as \"%s\"; choose f16, q8_0, q4_0 or q4_k_m",
                    name);
}

// The first and last eighths of the layers, and every third one between.
static bool is_sensitive(int64_t layer, int64_t layers) {
    const int64_t middle = layers / 8, last_eighth = 7 * layers / 8;
    return layer < middle || layer >= last_eighth || (layer - middle) % 3 == 2;
}

static lap_type preferred(const lap_mix *mix, const lap_model *model, const lap_weight *weight) {
    if (!lap_weight_is_matrix(weight)) return LAP_F32;
    if (lap_weight_is(weight, model->tied ? "token_embd" : "output")) return mix->head;
    const bool value_or_down = lap_weight_is(weight, "attn_v") || lap_weight_is(weight, "attn_qkv") ||
                               lap_weight_is(weight, "ffn_down");
    return value_or_down && is_sensitive(weight->layer, model->config.layers) ? mix->sensitive : mix->body;
}

// The next type that is at least as precise and has smaller blocks.
static lap_type fallback(lap_type type) {
    switch (type) {
    case LAP_Q4_K: return LAP_Q5_0;
    case LAP_Q6_K: return LAP_Q8_0;
    default: return LAP_F16;
    }
}

lap_type lap_mix_type(const lap_mix *mix, const lap_model *model, const lap_weight *weight) {
    const int64_t row = weight->shape.size[weight->shape.rank - 1];
    lap_type type = preferred(mix, model, weight);
    while (row % lap_types[type].block_elements != 0) type = fallback(type);
    return type;
}
