// Runs the host sampler on given logits.
//
//     sample LOGITS DRAWS PENALTY WINDOW TEMPERATURE TOP_K TOP_P MIN_P [HISTORY_ID...]
//
// LOGITS is a file of raw f32. Prints three lines: the tokens drawn, the candidates, and their weights.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "llm/sampling/sampler.h"

enum { LOGITS = 1, DRAWS, PENALTY, WINDOW, TEMPERATURE, TOP_K, TOP_P, MIN_P, HISTORY };
enum { MAX_VOCABULARY = 1 << 18, MAX_HISTORY = 1024 };

static float logits[MAX_VOCABULARY], scratch[MAX_VOCABULARY];
static int32_t history[MAX_HISTORY];

static int32_t integer(const char *text) {
    return (int32_t)strtol(text, NULL, 10);
}

static lap_status draw(lap_sampler *sampler, int32_t draws, size_t history_count, lap_error *error) {
    for (int32_t i = 0; i < draws; i++) {
        int32_t token;
        memcpy(scratch, logits, sampler->vocabulary * sizeof logits[0]);
        LAP_TRY(lap_sampler_pick(sampler, scratch, history, history_count, &token, error));
        printf("%d ", token);
    }
    puts("");
    for (size_t i = 0; i < sampler->count; i++) printf("%d ", sampler->candidates[i].token);
    puts("");
    for (size_t i = 0; i < sampler->count; i++) printf("%.9g ", sampler->candidates[i].weight);
    puts("");
    return LAP_OK;
}

int main(int argc, char **argv) {
    FILE *file = argc >= HISTORY && argc <= HISTORY + MAX_HISTORY ? fopen(argv[LOGITS], "rb") : NULL;
    if (!file) return 2;
    size_t vocabulary = fread(logits, sizeof logits[0], MAX_VOCABULARY, file);
    fclose(file);
    for (int i = HISTORY; i < argc; i++) history[i - HISTORY] = integer(argv[i]);
    lap_generate_options options = {
        .repeat_penalty = strtof(argv[PENALTY], NULL),
        .repeat_window = integer(argv[WINDOW]),
        .temperature = strtof(argv[TEMPERATURE], NULL),
        .top_k = integer(argv[TOP_K]),
        .top_p = strtof(argv[TOP_P], NULL),
        .min_p = strtof(argv[MIN_P], NULL),
    };
    lap_sampler sampler;
    lap_error error;
    lap_status status = lap_sampler_open(&options, vocabulary, &sampler, &error);
    if (status == LAP_OK) status = draw(&sampler, integer(argv[DRAWS]), (size_t)(argc - HISTORY), &error);
    if (status != LAP_OK) fprintf(stderr, "%s\n", error.message);
    lap_sampler_close(&sampler);
    return status != LAP_OK;
}
