// The operations are those of transformers, each rounded to f32. PyTorch divides a number by a tensor by
// multiplying with the reciprocal.
#include "model/rope.h"

#include <math.h>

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

// The index, which need not be whole, of the frequency that turns so often in the original context.
static double index_of_turns(const lap_rotation *rope, float turns) {
    return rope->size * log(rope->scaling.yarn.context / (turns * 2 * M_PI)) / (2 * log((double)rope->base));
}

static float scale_as_yarn(const lap_rotation *rope, int32_t index, float period) {
    double first = index_of_turns(rope, rope->scaling.yarn.fast);
    double last = index_of_turns(rope, rope->scaling.yarn.slow);
    first = fmax(rope->scaling.yarn.fractional ? first : floor(first), 0);
    last = fmin(rope->scaling.yarn.fractional ? last : ceil(last), rope->size - 1);
    float ramp = ((float)index - (float)first) / (float)(first == last ? 0.001 : last - first);
    float share = 1 - fminf(fmaxf(ramp, 0), 1);
    float kept = 1 / period * share;
    float slowed = 1 / (rope->scaling.yarn.factor * period) * (1 - share);
    return slowed + kept;
}

double lap_yarn_magnitude(float factor, float weight) {
    return factor > 1 ? 0.1 * weight * log((double)factor) + 1 : 1;
}

float lap_rope_frequency(const lap_rotation *rope, int32_t index, int32_t length) {
    const lap_rope_scaling *scaling = &rope->scaling;
    double exponent = (float)(2 * index) / (float)rope->size;
    float period = (float)pow(rope->base, exponent);
    const float *factors =
        length > scaling->longrope.context ? scaling->longrope.long_factors : scaling->longrope.short_factors;
    float frequency = 1 / (factors ? factors[index] * period : period);
    if (scaling->yarn.factor > 0) frequency = scale_as_yarn(rope, index, period);
    if (scaling->llama3.factor > 0) frequency = scale_as_llama3(scaling, frequency);
    if (scaling->divisors) frequency /= scaling->divisors[index];
    return scaling->linear > 0 ? frequency / scaling->linear : frequency;
}

lap_status lap_rope_check(const lap_rotation *rope, lap_error *error) {
    for (int32_t i = 0; i < rope->size; i++) {
        float frequency = lap_rope_frequency(rope, i / 2, i % 2 ? INT32_MAX : 0);
        if (!isfinite(frequency) || frequency < 0)
            return LAP_FAIL(error, LAP_ERROR_FORMAT, "the RoPE settings give the impossible frequency %g",
                            frequency);
    }
    if (isfinite(rope->scaling.magnitude)) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_FORMAT, "the RoPE settings give an impossible attention factor");
}

void lap_rope_fill_table(const lap_rotation *rope, int32_t length, float *table) {
    float magnitude = rope->scaling.magnitude > 0 ? rope->scaling.magnitude : 1;
    for (int32_t i = 0; i < rope->size / 2; i++) {
        float frequency = lap_rope_frequency(rope, i, length), *next = table + 2 * (size_t)i;
        for (int32_t position = 0; position < length; position++, next += rope->size) {
            float angle = (float)position * frequency; // rounded to f32, as it was when the model was trained
            next[0] = (float)cos((double)angle) * magnitude;
            next[1] = (float)sin((double)angle) * magnitude;
        }
    }
}
