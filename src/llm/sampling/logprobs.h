// The model's own probabilities for one token, kept from before the sampler alters the logits.
#ifndef LAP_LLM_SAMPLING_LOGPROBS_H
#define LAP_LLM_SAMPLING_LOGPROBS_H

#include "base/error.h"
#include "lapilli/generate.h"

typedef struct lap_logprobs {
    float *all; // by token
    size_t vocabulary;
    lap_candidate *best; // the likeliest first, and of equals the lowest id
    size_t count;
} lap_logprobs;

// Close `logprobs` whether or not this succeeds.
lap_status lap_logprobs_open(size_t vocabulary, size_t alternatives, lap_logprobs *logprobs,
                             lap_error *error);
void lap_logprobs_close(lap_logprobs *logprobs);

lap_status lap_logprobs_compute(lap_logprobs *logprobs, const float *logits, lap_error *error);

#endif
