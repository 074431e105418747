#include "llm/sampling/candidates.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"

enum {
    FEWEST_CHUNKS = 16,
    MOST_CHUNKS = 256,
    SHORTEST_CHUNK = 8,
    LONGEST_CHUNK = 256,
    MOST_SORTED = 4096, // chunks in the vocabulary; sorting them takes quadratic time
    SHARE = 4,          // a list is at most this part of the vocabulary
};

typedef struct entry {
    int32_t token;
    float logit;
} entry;

typedef LAP_LIST(entry) entries;

static size_t wanted_tokens(const lap_generate_options *options) {
    return options->temperature == 0 ? 1 : (size_t)options->top_k;
}

// A penalty that favours could lift any token, and one that weakens takes some off the list.
lap_candidates_shape lap_candidates_for(const lap_sampler *sampler) {
    size_t wanted = wanted_tokens(&sampler->options), vocabulary = sampler->vocabulary;
    float repeat = sampler->options.repeat_penalty;
    float presence = sampler->options.presence_penalty, frequency = sampler->options.frequency_penalty;
    bool favours = (repeat > 0 && repeat < 1) || presence < 0 || frequency < 0;
    bool weakens = repeat > 1 || presence > 0 || frequency > 0;
    if (wanted == 0 || wanted > MOST_CHUNKS || favours) return (lap_candidates_shape){0};
    size_t chunks = (lap_round_up(wanted, FEWEST_CHUNKS / 2) + FEWEST_CHUNKS / 2) * (weakens ? 2 : 1);
    for (size_t width = LAP_MIN(vocabulary / chunks / SHARE, LONGEST_CHUNK); width >= SHORTEST_CHUNK; width--)
        if (vocabulary % width == 0 && vocabulary / width <= MOST_SORTED)
            return (lap_candidates_shape){(int32_t)chunks, (int32_t)width};
    return (lap_candidates_shape){0};
}

// No token that the list lacks is above the last chunk's best.
static float floor_of(const lap_candidates *list) {
    const float *chunk = list->logits + (size_t)(list->shape.chunks - 1) * (size_t)list->shape.width;
    float best = -INFINITY;
    for (int32_t i = 0; i < list->shape.width; i++) best = chunk[i] > best ? chunk[i] : best;
    return best;
}

static int by_token(const void *a, const void *b) {
    return ((const entry *)a)->token - ((const entry *)b)->token;
}

// The tokens above the floor, and any NaN, in the order of their ids.
static lap_status collect(const lap_candidates *list, float floor, size_t vocabulary, entries *found,
                          lap_error *error) {
    const float *logit = list->logits;
    int32_t width = list->shape.width;
    for (const int32_t *chunk = list->chunks; chunk < list->chunks + list->shape.chunks; chunk++) {
        if (*chunk < 0 || (size_t)*chunk >= vocabulary / (size_t)width)
            return LAP_FAIL(error, LAP_ERROR_DEVICE,
                            "the device picked tokens outside the vocabulary; try another device");
        for (int32_t i = 0; i < width; i++, logit++)
            if (!(*logit <= floor) && !LAP_PUSH(found, ((entry){*chunk * width + i, *logit})))
                return LAP_NO_MEMORY(error);
    }
    if (found->count) qsort(found->items, found->count, sizeof *found->items, by_token);
    return LAP_OK;
}

static lap_status pick(const entries *found, float floor, lap_sampler *sampler, const int32_t *history,
                       size_t count, int32_t *token, lap_error *error) {
    if (!found->count) return LAP_OK;
    float *logits = malloc(found->count * sizeof *logits);
    if (!logits) return LAP_NO_MEMORY(error);
    size_t above = 0;
    lap_sampler_mark(sampler, history, count, true);
    for (size_t i = 0; i < found->count; i++) {
        logits[i] = lap_sampler_penalized(sampler, found->items[i].token, found->items[i].logit);
        above += logits[i] > floor;
    }
    lap_sampler_mark(sampler, history, count, false);
    int32_t index = -1;
    lap_status status = LAP_OK;
    if (above >= wanted_tokens(&sampler->options))
        status = lap_sampler_draw(sampler, logits, found->count, &index, error);
    if (status == LAP_OK && index >= 0) *token = found->items[index].token;
    free(logits);
    return status;
}

lap_status lap_candidates_pick(const lap_candidates *list, lap_sampler *sampler, const int32_t *history,
                               size_t count, int32_t *token, lap_error *error) {
    entries found = {0};
    float floor = floor_of(list);
    *token = -1;
    lap_status status = collect(list, floor, sampler->vocabulary, &found, error);
    if (status == LAP_OK) status = pick(&found, floor, sampler, history, count, token, error);
    free(found.items);
    return status;
}
