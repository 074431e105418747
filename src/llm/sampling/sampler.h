// Picks a token from logits on the host, in time linear in the vocabulary.
#ifndef LAP_LLM_SAMPLING_SAMPLER_H
#define LAP_LLM_SAMPLING_SAMPLER_H

#include "base/error.h"
#include "lapilli/generate.h"

typedef struct lap_contender {
    int32_t token;
    float gap;    // how far its logit is below the largest
    float weight; // its probability, up to a common factor
} lap_contender;

typedef struct lap_sampler {
    lap_generate_options options;
    size_t vocabulary;
    uint64_t random;
    bool *penalized;           // by token; all false between calls
    int32_t *uses;             // by token, how often it was generated; the caller counts
    lap_contender *candidates; // what the last pick chose among, in the order of their ids
    size_t count;
} lap_sampler;

// Checks the ranges of the options. Close the sampler whether or not this succeeds.
lap_status lap_sampler_open(const lap_generate_options *options, size_t vocabulary, lap_sampler *sampler,
                            lap_error *error);
void lap_sampler_close(lap_sampler *sampler);

// True if a pick is always the largest logit, which a device can find by itself.
bool lap_sampler_is_greedy(const lap_sampler *sampler);

// Picks the token to follow `history`, and overwrites the logits.
lap_status lap_sampler_pick(lap_sampler *sampler, float *logits, const int32_t *history, size_t count,
                            int32_t *token, lap_error *error);

// The parts of that, for a caller with only some of the logits. Tokens that are marked get the repetition
// penalty, and must be unmarked again. A draw gives an index into the logits that it is given.
void lap_sampler_mark(lap_sampler *sampler, const int32_t *history, size_t count, bool mark);
float lap_sampler_penalized(const lap_sampler *sampler, int32_t token, float logit);
lap_status lap_sampler_draw(lap_sampler *sampler, const float *logits, size_t count, int32_t *token,
                            lap_error *error);

// The lowest index of the largest logit. NaN and infinity are errors; minus infinity only if all are that.
lap_status lap_largest_logit(const float *logits, size_t count, int32_t *index, lap_error *error);

#endif
