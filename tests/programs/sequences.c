// Runs several sequences through one graph of a model, with a paged KV cache that they share.
//
//     sequences MODEL DEVICE KERNELS OUTPUT BATCH...
//
// KERNELS may be "default", and LIMITS in the environment names a profile. A batch is a list of tokens,
// SEQUENCE:ID,SEQUENCE:ID,..., each of which continues its sequence. Their logits are appended to OUTPUT as
// raw f32.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/positions.h"
#include "model/blocks/transformer.h"
#include "runtime/runtime.h"

enum { MODEL = 1, DEVICE, KERNELS, OUTPUT, BATCHES };
enum { SEQUENCES = 2, PAGES = 8, PAGE_SIZE = 4, ROWS = SEQUENCES * PAGES * PAGE_SIZE };

static lap_error error;
static int32_t lengths[SEQUENCES], pages[SEQUENCES][PAGES], used_rows;

static void require(bool good, const char *message) {
    if (good) return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(lap_status status) {
    require(status == LAP_OK, error.message);
}

// Gives the sequence the next free page when it needs one.
static lap_token_place append_to(int32_t sequence) {
    require(sequence >= 0 && sequence < SEQUENCES && lengths[sequence] < PAGES * PAGE_SIZE,
            "no room for a token");
    int32_t position = lengths[sequence]++, *page = &pages[sequence][position / PAGE_SIZE];
    if (position % PAGE_SIZE == 0) {
        *page = used_rows;
        used_rows += PAGE_SIZE;
    }
    return (lap_token_place){position, *page + position % PAGE_SIZE, sequence, position + 1};
}

static void *memory_of(const lap_program *program, const lap_value *value) {
    return (int32_t *)lap_program_memory(program, value) + value->offset;
}

static void run_batch(lap_runtime *runtime, const lap_transformer *transformer, char *text, FILE *output) {
    int32_t ids[ROWS], tokens = 0;
    lap_token_place places[ROWS];
    for (; *text; text += *text == ',') {
        lap_token_place place = append_to((int32_t)strtol(text, &text, 10));
        require(*text == ':', "a token has no id");
        places[tokens] = place;
        ids[tokens++] = (int32_t)strtol(text + 1, &text, 10);
    }
    lap_graph graph = {0};
    lap_batch batch = {tokens, ROWS, .rows = tokens, .paging = {SEQUENCES, PAGES, PAGE_SIZE}};
    lap_transformer_ports ports = lap_transformer_build(&graph, transformer, batch);
    lap_program *program;
    check(lap_program_create(runtime, &graph, &program, &error));
    memcpy(memory_of(program, &ports.ids), ids, (size_t)tokens * sizeof *ids);
    memcpy(memory_of(program, &ports.position), places, (size_t)tokens * sizeof *places);
    memcpy(memory_of(program, &ports.pages), pages, sizeof pages);
    check(lap_program_run(program, &error));
    size_t count = lap_shape_elements(&ports.result.shape);
    require(fwrite(memory_of(program, &ports.result), sizeof(float), count, output) == count, "cannot write");
    lap_program_free(program);
}

int main(int argc, char **argv) {
    require(argc > BATCHES, "usage: sequences MODEL DEVICE KERNELS OUTPUT BATCH...");
    FILE *output = fopen(argv[OUTPUT], "wb");
    require(output, "cannot write the output");
    static lap_model *model;
    check(lap_model_open(argv[MODEL], &model, &error));
    bool exact = strcmp(argv[KERNELS], "reference") == 0;
    lap_transformer transformer = {model, ROWS, .cache_type = exact ? LAP_F32 : LAP_F16};
    static float *table;
    transformer.rope_table = table = lap_transformer_rope_table(&transformer);
    require(table, "out of memory");

    lap_context_options options = {.size = sizeof options,
                                   .device = argv[DEVICE],
                                   .kernels = strcmp(argv[KERNELS], "default") == 0 ? NULL : argv[KERNELS],
                                   .strict = true,
                                   .limits = getenv("LIMITS")};
    static lap_runtime runtime;
    check(lap_runtime_open(&options, &runtime, &error));
    for (int i = BATCHES; i < argc; i++) run_batch(&runtime, &transformer, argv[i], output);
    lap_runtime_close(&runtime);
    free(table);
    lap_model_close(model);
    require(fclose(output) == 0, "cannot write the output");
    return 0;
}
