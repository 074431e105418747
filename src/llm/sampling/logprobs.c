#include "llm/sampling/logprobs.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "llm/sampling/sampler.h"

lap_status lap_logprobs_open(size_t vocabulary, size_t alternatives, lap_logprobs *logprobs,
                             lap_error *error) {
    *logprobs = (lap_logprobs){.vocabulary = vocabulary, .count = LAP_MIN(alternatives, vocabulary)};
    logprobs->all = calloc(vocabulary, sizeof *logprobs->all);
    logprobs->best = calloc(logprobs->count + 1, sizeof *logprobs->best); // the spare takes what drops off
    return logprobs->all && logprobs->best ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_logprobs_close(lap_logprobs *logprobs) {
    free(logprobs->all);
    free(logprobs->best);
}

lap_status lap_logprobs_compute(lap_logprobs *logprobs, const float *logits, lap_error *error) {
    int32_t largest;
    LAP_TRY(lap_largest_logit(logits, logprobs->vocabulary, &largest, error));
    double total = 0;
    for (size_t i = 0; i < logprobs->vocabulary; i++) total += expf(logits[i] - logits[largest]);
    float scale = (float)log(total);
    lap_candidate *best = logprobs->best;
    for (size_t i = 0; i < logprobs->vocabulary; i++) {
        float logprob = logprobs->all[i] = logits[i] - logits[largest] - scale;
        size_t place = LAP_MIN(i, logprobs->count);
        for (; place > 0 && best[place - 1].logprob < logprob; place--) best[place] = best[place - 1];
        best[place] = (lap_candidate){(int32_t)i, logprob};
    }
    return LAP_OK;
}
