// Top-k on the device, so that sampling need not fetch and search all the logits. The device cuts the
// vocabulary into chunks, and gives those with the largest maxima. The top k tokens lie within the best k
// chunks.
#ifndef LAP_LLM_SAMPLING_CANDIDATES_H
#define LAP_LLM_SAMPLING_CANDIDATES_H

#include "llm/sampling/sampler.h"
#include "model/blocks/transformer.h"

// What a batch with a lap_candidates_shape gives.
typedef struct lap_candidates {
    lap_candidates_shape shape;
    const int32_t *chunks;
    const float *logits;
} lap_candidates;

// A shape that nearly always decides the sampler's pick. It is zero if there is none, or none worth having.
lap_candidates_shape lap_candidates_for(const lap_sampler *sampler);

// Picks what lap_sampler_pick would from all the logits, or gives -1 if that could depend on the rest.
lap_status lap_candidates_pick(const lap_candidates *list, lap_sampler *sampler, const int32_t *history,
                               size_t count, int32_t *token, lap_error *error);

#endif
