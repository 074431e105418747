#include <math.h>

#include "llm/context.h"
#include "llm/sampling/sampler.h"

typedef struct score {
    const int32_t *targets; // the token that came after each row
    double loss;
} score;

static lap_status add_loss(void *user, size_t row, void *result, size_t vocabulary, lap_error *error) {
    score *sum = user;
    const float *logits = result;
    int32_t best;
    LAP_TRY(lap_largest_logit(logits, vocabulary, &best, error));
    double total = 0;
    for (size_t i = 0; i < vocabulary; i++) total += expf(logits[i] - logits[best]);
    sum->loss += log(total) + logits[best] - logits[sum->targets[row]];
    return LAP_OK;
}

lap_status lap_score(lap_context *context, const int32_t *tokens, size_t count, size_t first, double *loss,
                     lap_error *error) {
    if (first < 1 || first >= count)
        return LAP_FAIL(
            error, LAP_ERROR_ARGUMENT,
            "cannot score from token %zu of %zu: at least one must come before it and one be left", first,
            count);
    LAP_TRY(lap_context_check(context, 0, tokens, count, error));
    LAP_TRY(lap_context_rewind(context, 0, error));
    score sum = {.targets = tokens + first};
    lap_reader reader = {.rows = count - first, .read = add_loss, .user = &sum};
    LAP_TRY(lap_context_run(context, tokens, count - 1, reader, error));
    *loss += sum.loss;
    return LAP_OK;
}
