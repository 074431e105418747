// Makes several calls on one executor, and goes on after a failure.
//
//     calls MODEL DEVICE [METHOD INPUTS OUTPUTS]...
//
// INPUTS is a folder with input_N.npy, or "-" for the outputs of the call before, as they lie in the
// executor. OUTPUTS is a folder for output_N.npy. Prints a line for each call: "0" and the nodes that ran, or
// the status and the message. The device is strict, unless CALLS_FALL_BACK is set.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "npy.h"
#include "os/file.h"

enum { MODEL = 1, DEVICE, CALLS, MAX_INPUTS = 8 };

typedef struct session {
    lap_executor *executor;
    lap_arena arena;
    const lap_array *outputs;
    size_t output_count;
} session;

static lap_status call(session *s, const char *method, const char *from, const char *to, lap_error *error) {
    lap_array read[MAX_INPUTS];
    size_t count = 0;
    for (; count < MAX_INPUTS; count++) {
        const char *path = lap_arena_format(&s->arena, "%s/input_%zu.npy", from, count);
        if (!lap_path_is_file(path)) break;
        LAP_TRY(lap_npy_read(&s->arena, path, &read[count], error));
    }
    bool chained = strcmp(from, "-") == 0;
    LAP_TRY(lap_executor_run(s->executor, method, chained ? s->outputs : read,
                             chained ? s->output_count : count, &s->outputs, &s->output_count, error));
    for (size_t i = 0; i < s->output_count; i++)
        LAP_TRY(
            lap_npy_write(lap_arena_format(&s->arena, "%s/output_%zu.npy", to, i), &s->outputs[i], error));
    return LAP_OK;
}

int main(int argc, char **argv) {
    if (argc < CALLS) return 2;
    session s = {0};
    lap_module *module;
    lap_error error;
    lap_context_options options = {
        .size = sizeof options, .device = argv[DEVICE], .strict = !getenv("CALLS_FALL_BACK")};
    bool ready = lap_module_open(argv[MODEL], NULL, &module, &error) == LAP_OK &&
                 lap_executor_create(module, &options, &s.executor, &error) == LAP_OK;
    if (!ready) printf("%d %s\n", error.status, error.message);
    for (int i = CALLS; ready && i + 2 < argc; i += 3) {
        if (call(&s, argv[i], argv[i + 1], argv[i + 2], &error) == LAP_OK)
            printf("0 %zu\n", lap_executor_describe(s.executor)->nodes);
        else
            printf("%d %s\n", error.status, error.message);
    }
    lap_executor_free(s.executor);
    lap_module_close(module);
    lap_arena_free(&s.arena);
    return 0;
}
