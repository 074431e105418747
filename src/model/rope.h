// The frequencies of rotary position embedding, and the ways in which models scale them for longer contexts.
#ifndef LAP_MODEL_ROPE_H
#define LAP_MODEL_ROPE_H

#include "base/arena.h"
#include "base/error.h"

enum { LAP_YARN_FAST = 32, LAP_YARN_SLOW = 1 }; // unless a model says otherwise

// Zeroed, it changes nothing.
typedef struct lap_rope_scaling {
    float linear; // divides every frequency
    // Llama 3 divides by `factor` the frequencies that turn fewer than `low` times in the original context,
    // keeps those that turn more than `high` times, and blends between.
    struct {
        float factor, low, high, context;
    } llama3;
    const float *divisors; // one for each frequency: how GGUF stores the above
    // LongRoPE has a divisor for each frequency in contexts up to the original one, and another beyond.
    struct {
        const float *short_factors, *long_factors;
        int32_t context;
    } longrope;
    // YaRN keeps the frequencies that turn more than `fast` times in the original context, divides by
    // `factor` those that turn fewer than `slow` times, and blends by index between.
    struct {
        float factor, fast, slow;
        int32_t context;
        bool fractional; // the blend need not start and end at a whole index
    } yarn;
    float magnitude; // multiplies every cosine and sine: transformers' attention_factor
} lap_rope_scaling;

typedef struct lap_rotation {
    int32_t size; // the first elements of a head, which are the ones that are rotated
    float base;
    lap_rope_scaling scaling;
} lap_rotation;

// Radians a position, for pair `index` in a context of `length` tokens. It is rounded as transformers rounds
// it, since far positions magnify the last bit.
float lap_rope_frequency(const lap_rotation *rope, int32_t index, int32_t length);

// The magnitude that goes with YaRN's factor. `weight` is usually 1.
double lap_yarn_magnitude(float factor, float weight);

// Fails if the settings give a frequency that is negative or not finite.
lap_status lap_rope_check(const lap_rotation *rope, lap_error *error);

// Fills [length, size / 2, 2] with the (cos, sin) of every position and pair.
void lap_rope_fill_table(const lap_rotation *rope, int32_t length, float *table);

#endif
