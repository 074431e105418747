#include "verify/logits.h"

#include <math.h>

// The log of the sum of exponentials. Also finds the first largest element.
static double log_total(const float *logits, size_t count, size_t *best) {
    double sum = 0;
    *best = 0;
    for (size_t i = 0; i < count; i++) *best = logits[i] > logits[*best] ? i : *best;
    for (size_t i = 0; i < count; i++) sum += exp((double)logits[i] - logits[*best]);
    return logits[*best] + log(sum);
}

void lap_score_logits(lap_verify_pass *pass, const float *expected, const float *actual, size_t count) {
    size_t wanted, got;
    double theirs = log_total(expected, count, &wanted), ours = log_total(actual, count, &got),
           divergence = 0;
    for (size_t i = 0; i < count; i++) {
        double p = exp(expected[i] - theirs);
        if (p > 0) divergence += p * (expected[i] - theirs - (actual[i] - ours));
    }
    pass->rows++;
    pass->top1 += ((wanted == got && !isnan(ours)) - pass->top1) / (double)pass->rows;
    pass->kl_divergence +=
        (fabs(divergence) - pass->kl_divergence) / (double)pass->rows; // rounding can take it below 0
}
