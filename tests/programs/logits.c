// Runs token ids through a model, by the public API alone.
//
//     logits MODEL DEVICE KERNELS LENGTH BATCH IDS OUTPUT ACTION...
//
// KERNELS may be "default", and LENGTH and BATCH 0. IDS is a file of raw i32. Each action continues at the
// context's position in it:
//
//     feed:N:ROWS  feeds N ids at once, and appends the last ROWS rows of logits to OUTPUT as raw f32
//     decode:N     feeds N ids one at a time, and appends the logits of each
//     greedy:N:M   feeds N ids, and prints the M greedy tokens that follow, on one line
//     rewind:N     goes back to position N
//     work:0       prints the arithmetic operations so far, on one line
//
// The run is strict: every node is on the device. The environment may set further options: LIMITS, KV_CACHE,
// GPU_MEMORY, SUBMIT_MS, NO_SELF_CHECK and LENIENT, which turns that off. The context's notes go to standard
// error.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lapilli/lapilli.h"

enum { MODEL = 1, DEVICE, KERNELS, LENGTH, BATCH, IDS, OUTPUT, ACTIONS };
enum { MAX_IDS = 1 << 16 };

static lap_error error;
static lap_context *context;
static int32_t ids[MAX_IDS];
static size_t id_count, vocabulary;
static FILE *output;

static void require(bool good, const char *message) {
    if (good) return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(lap_status status) {
    require(status == LAP_OK, error.message);
}

static const int32_t *next_ids(size_t count) {
    size_t position = (size_t)lap_context_describe(context)->position;
    require(position + count <= id_count, "too few ids");
    return ids + position;
}

static void feed(size_t count, size_t rows) {
    float *logits = rows ? malloc(rows * vocabulary * sizeof *logits) : NULL;
    check(lap_context_feed(context, next_ids(count), count, logits, rows, &error));
    require(!rows || fwrite(logits, vocabulary * sizeof *logits, rows, output) == rows, "cannot write");
    free(logits);
}

static void greedy(size_t count, size_t more) {
    int32_t token;
    check(lap_context_feed_greedy(context, next_ids(count), count, &token, &error));
    for (size_t i = 1; i < more; i++) {
        printf("%d ", token);
        check(lap_context_feed_greedy(context, &token, 1, &token, &error));
    }
    printf("%d\n", token);
}

static void act(char *action) {
    char *rest = strchr(action, ':');
    require(rest, "an action has no count");
    *rest = '\0';
    size_t count = strtoul(rest + 1, &rest, 10), second = *rest ? strtoul(rest + 1, NULL, 10) : 0;
    if (strcmp(action, "feed") == 0)
        feed(count, second);
    else if (strcmp(action, "decode") == 0)
        for (size_t i = 0; i < count; i++) feed(1, 1);
    else if (strcmp(action, "greedy") == 0)
        greedy(count, second);
    else if (strcmp(action, "rewind") == 0)
        check(lap_context_rewind(context, (int32_t)count, &error));
    else if (strcmp(action, "work") == 0)
        printf("%.0f\n", lap_context_describe(context)->tally->operations);
    else
        require(false, "unknown action");
}

static long long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtoll(text, NULL, 10) : 0;
}

int main(int argc, char **argv) {
    require(argc > ACTIONS, "usage: logits MODEL DEVICE KERNELS LENGTH BATCH IDS OUTPUT ACTION...");
    FILE *input = fopen(argv[IDS], "rb");
    require(input, "cannot read the ids");
    id_count = fread(ids, sizeof ids[0], MAX_IDS, input);
    fclose(input);
    output = fopen(argv[OUTPUT], "wb");
    require(output, "cannot write the output");

    static lap_model *model;
    check(lap_model_open(argv[MODEL], &model, &error));
    vocabulary = (size_t)lap_model_describe(model)->vocabulary;
    lap_context_options options = {
        .size = sizeof options,
        .device = argv[DEVICE],
        .kernels = strcmp(argv[KERNELS], "default") == 0 ? NULL : argv[KERNELS],
        .length = (int32_t)strtol(argv[LENGTH], NULL, 10),
        .batch = (int32_t)strtol(argv[BATCH], NULL, 10),
        .strict = !getenv("LENIENT"),
        .no_self_check = getenv("NO_SELF_CHECK") != NULL,
        .limits = getenv("LIMITS"),
        .kv_cache = getenv("KV_CACHE"),
        .gpu_memory = (uint64_t)number_in("GPU_MEMORY"),
        .submit_ms = (int32_t)number_in("SUBMIT_MS"),
    };
    check(lap_context_create(model, &options, &context, &error));
    for (int i = ACTIONS; i < argc; i++) act(argv[i]);
    const lap_context_info *info = lap_context_describe(context);
    for (const char *const *note = info->notes; *note; note++) fprintf(stderr, "%s\n", *note);
    lap_context_free(context);
    lap_model_close(model);
    require(fclose(output) == 0, "cannot write the output");
    return 0;
}
