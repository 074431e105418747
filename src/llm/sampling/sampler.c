#include "llm/sampling/sampler.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/random.h"
#include "tensor/half.h"

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    TOP_K_SLACK = 256, // extra candidates that gather between two prunings
};

static lap_status check_options(const lap_generate_options *options, lap_error *error) {
    const char *const positive = "a finite number from 0 up", *const finite = "a finite number";
    const struct {
        const char *name;
        double value, least, most;
        const char *range;
    } ranges[] = {
        {"the repetition penalty", options->repeat_penalty, 0, FLT_MAX, positive},
        {"the repetition window", options->repeat_window, 0, INT32_MAX, positive},
        {"the presence penalty", options->presence_penalty, -FLT_MAX, FLT_MAX, finite},
        {"the frequency penalty", options->frequency_penalty, -FLT_MAX, FLT_MAX, finite},
        {"the temperature", options->temperature, 0, FLT_MAX, positive},
        {"top-k", options->top_k, 0, INT32_MAX, positive},
        {"top-p", options->top_p, 0, 1, "from 0 to 1"},
        {"min-p", options->min_p, 0, 1, "from 0 to 1"},
        {"the number of tokens to generate", options->max_tokens, 0, INT32_MAX, positive},
        {"the number of alternatives", options->alternatives, 0, 256, "from 0 to 256"},
    };
    for (size_t i = 0; i < LAP_COUNT(ranges); i++)
        if (!(ranges[i].value >= ranges[i].least && ranges[i].value <= ranges[i].most))
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s must be %s, not %g", ranges[i].name,
                            ranges[i].range, ranges[i].value);
    return LAP_OK;
}

lap_status lap_sampler_open(const lap_generate_options *options, size_t vocabulary, lap_sampler *sampler,
                            lap_error *error) {
    *sampler = (lap_sampler){.options = *options, .vocabulary = vocabulary, .random = options->seed};
    LAP_TRY(check_options(options, error));
    sampler->penalized = calloc(vocabulary, sizeof *sampler->penalized);
    sampler->candidates = calloc(vocabulary, sizeof *sampler->candidates);
    sampler->uses = calloc(vocabulary, sizeof *sampler->uses);
    return sampler->penalized && sampler->uses && sampler->candidates ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_sampler_close(lap_sampler *sampler) {
    free(sampler->penalized);
    free(sampler->uses);
    free(sampler->candidates);
}

static bool has_penalty(const lap_generate_options *options) {
    return options->repeat_penalty != 0 && options->repeat_penalty != 1;
}

static bool counts_uses(const lap_generate_options *options) {
    return options->presence_penalty != 0 || options->frequency_penalty != 0;
}

bool lap_sampler_is_greedy(const lap_sampler *sampler) {
    return sampler->options.temperature == 0 && !has_penalty(&sampler->options) &&
           !counts_uses(&sampler->options);
}

lap_status lap_largest_logit(const float *logits, size_t count, int32_t *index, lap_error *error) {
    float largest = -INFINITY;
    *index = 0;
    for (size_t i = 0; i < count; i++) {
        if (logits[i] <= largest) continue;
        largest = logits[i];
        *index = (int32_t)i;
        if (isnan(largest)) break;
    }
    if (isfinite(largest)) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_FORMAT,
                    "the model's logits are NaN or infinite: its weights are damaged, or the device computes "
                    "wrongly; `lapilli verify` tells which");
}

static size_t window_start(const lap_sampler *sampler, size_t count) {
    size_t window = (size_t)sampler->options.repeat_window;
    if (!has_penalty(&sampler->options)) return count;
    return window && window < count ? count - window : 0;
}

void lap_sampler_mark(lap_sampler *sampler, const int32_t *history, size_t count, bool mark) {
    for (size_t i = window_start(sampler, count); i < count; i++) sampler->penalized[history[i]] = mark;
}

static float weakened(const lap_sampler *sampler, int32_t token, float logit) {
    float penalty = sampler->options.repeat_penalty;
    return !sampler->penalized[token] ? logit : logit < 0 ? logit * penalty : logit / penalty;
}

static float cost_of_uses(const lap_sampler *sampler, size_t token) {
    float uses = (float)sampler->uses[token];
    return uses > 0 ? sampler->options.presence_penalty + sampler->options.frequency_penalty * uses : 0;
}

float lap_sampler_penalized(const lap_sampler *sampler, int32_t token, float logit) {
    return weakened(sampler, token, logit) - cost_of_uses(sampler, (size_t)token);
}

// A token is weakened once, however often it occurs.
static void penalize(lap_sampler *sampler, float *logits, const int32_t *history, size_t count) {
    lap_sampler_mark(sampler, history, count, true);
    for (size_t i = window_start(sampler, count); i < count; i++) {
        logits[history[i]] = weakened(sampler, history[i], logits[history[i]]);
        sampler->penalized[history[i]] = false;
    }
    if (!counts_uses(&sampler->options)) return;
    for (size_t i = 0; i < sampler->vocabulary; i++) logits[i] -= cost_of_uses(sampler, i);
}

// The smallest gap within which the candidates weigh `mass` or more. Floats without a sign are ordered as
// their bits are, so it is found a digit at a time, with no sorting.
static float gap_holding(const lap_sampler *sampler, double mass) {
    uint32_t found = 0, known = 0;
    for (int shift = 32 - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        double masses[DIGITS] = {0};
        for (size_t i = 0; i < sampler->count; i++) {
            uint32_t bits = lap_float_bits(sampler->candidates[i].gap);
            if ((bits & known) == found) masses[(bits >> shift) % DIGITS] += sampler->candidates[i].weight;
        }
        uint32_t digit = 0;
        while (digit < DIGITS - 1 && masses[digit] < mass) mass -= masses[digit++];
        found |= digit << shift;
        known |= (uint32_t)(DIGITS - 1) << shift;
    }
    return lap_float_from_bits(LAP_MIN(found, lap_float_bits(FLT_MAX)));
}

// Drops the candidates beyond `gap`, and gives the weight of the rest.
static double keep_within(lap_sampler *sampler, float gap) {
    size_t kept = 0;
    double total = 0;
    for (size_t i = 0; i < sampler->count; i++)
        if (sampler->candidates[i].gap <= gap) {
            total += sampler->candidates[i].weight;
            sampler->candidates[kept++] = sampler->candidates[i];
        }
    sampler->count = kept;
    return total;
}

// Makes candidates of the `top_k` largest logits and their equals, each of weight 1. Pruning along the way
// soon lets one comparison pass over most tokens.
static void gather(lap_sampler *sampler, const float *logits, size_t count, float largest) {
    size_t top_k = (size_t)sampler->options.top_k;
    size_t prune_at = top_k ? 2 * top_k + TOP_K_SLACK : SIZE_MAX;
    float limit = FLT_MAX;
    sampler->count = 0;
    for (size_t i = 0; i < count; i++) {
        float gap = fabsf(largest - logits[i]);
        if (gap > limit) continue;
        sampler->candidates[sampler->count++] = (lap_contender){(int32_t)i, gap, 1};
        if (sampler->count < prune_at) continue;
        limit = gap_holding(sampler, (double)top_k);
        keep_within(sampler, limit);
        prune_at = 2 * sampler->count + TOP_K_SLACK;
    }
    if (top_k) keep_within(sampler, gap_holding(sampler, (double)top_k));
}

// Applies the temperature, top-p and min-p, and gives the weight that is left.
static double weigh(lap_sampler *sampler) {
    const lap_generate_options *options = &sampler->options;
    double total = 0;
    for (size_t i = 0; i < sampler->count; i++) {
        lap_contender *candidate = &sampler->candidates[i];
        candidate->weight = expf(-candidate->gap / options->temperature);
        total += candidate->weight;
    }
    float limit = FLT_MAX;
    if (options->top_p > 0 && options->top_p < 1) limit = gap_holding(sampler, options->top_p * total);
    if (options->min_p > 0) limit = fminf(limit, -logf(options->min_p) * options->temperature);
    return limit < FLT_MAX ? keep_within(sampler, limit) : total;
}

lap_status lap_sampler_draw(lap_sampler *sampler, const float *logits, size_t count, int32_t *token,
                            lap_error *error) {
    LAP_TRY(lap_largest_logit(logits, count, token, error));
    if (sampler->options.temperature == 0) return LAP_OK;
    gather(sampler, logits, count, logits[*token]);
    double rest = weigh(sampler) * lap_random_unit(&sampler->random);
    for (size_t i = 0; i < sampler->count; i++) {
        rest -= sampler->candidates[i].weight;
        if (rest >= 0) continue;
        *token = sampler->candidates[i].token;
        break;
    }
    return LAP_OK; // if rounding left something over, the likeliest token gets it
}

lap_status lap_sampler_pick(lap_sampler *sampler, float *logits, const int32_t *history, size_t count,
                            int32_t *token, lap_error *error) {
    penalize(sampler, logits, history, count);
    return lap_sampler_draw(sampler, logits, sampler->vocabulary, token, error);
}
