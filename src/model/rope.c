// The steps are those of transformers, each rounded to f32. PyTorch divides a number by a tensor by
// multiplying with the reciprocal.
#include "model/rope.h"

#include <math.h>

float lap_rope_frequency(const lap_config *config, int32_t index) {
    double exponent = (float)(2 * index) / (float)config->head_size;
    return 1 / (float)pow(config->rope_base, exponent);
}

static float scale_as_llama3(const lap_rope_scaling *scaling, float frequency) {
    float factor = scaling->llama3.factor, context = scaling->llama3.context;
    float low = scaling->llama3.low, high = scaling->llama3.high;
    float wavelength = 1 / frequency * (float)(2 * M_PI);
    if (wavelength > context / low) return frequency / factor;
    if (wavelength < context / high || high == low) return frequency;
    // Products stand alone so that no compiler fuses them with a sum.
    float turns = 1 / wavelength * context;
    float blend = (turns - low) / (high - low);
    float kept = blend * frequency;
    return (1 - blend) * frequency / factor + kept;
}

lap_status lap_rope_scale(lap_arena *arena, const lap_rope_scaling *scaling, lap_config *config,
                          lap_error *error) {
    float *frequencies = LAP_NEW(arena, float, (size_t)config->head_size / 2);
    if (!frequencies) return LAP_NO_MEMORY(error);
    for (int32_t i = 0; i < config->head_size / 2; i++) {
        float frequency = lap_rope_frequency(config, i);
        if (scaling->llama3.factor > 0) frequency = scale_as_llama3(scaling, frequency);
        if (scaling->divisors) frequency /= scaling->divisors[i];
        if (scaling->linear > 0) frequency /= scaling->linear;
        if (!isfinite(frequency) || frequency < 0)
            return LAP_FAIL(error, LAP_ERROR_FORMAT, "the RoPE settings give the impossible frequency %g",
                            frequency);
        frequencies[i] = frequency;
    }
    config->rope_frequencies = frequencies;
    return LAP_OK;
}
