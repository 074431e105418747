// The frequencies of rotary position embedding, and the ways in which models slow them for longer contexts.
#ifndef LAP_MODEL_ROPE_H
#define LAP_MODEL_ROPE_H

#include "model/model.h"

// Zeroed, it changes nothing.
typedef struct lap_rope_scaling {
    float linear; // divides every frequency
    // Llama 3 divides by `factor` the frequencies that turn fewer than `low` times in the original context,
    // keeps those that turn more than `high` times, and blends between.
    struct {
        float factor, low, high, context;
    } llama3;
    const float *divisors; // one for each frequency: how GGUF stores the above
} lap_rope_scaling;

// Sets config->rope_frequencies.
lap_status lap_rope_scale(lap_arena *arena, const lap_rope_scaling *scaling, lap_config *config,
                          lap_error *error);

#endif
