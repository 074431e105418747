// Runs a program of one float32 input again and again, on two inputs in turn.
//
//     repeat MODEL.pte DEVICE RUNS
//
// Prints a hash of each run's first output.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "lapilli/module.h"

enum { MODEL = 1, DEVICE, RUNS, ARGUMENTS };
enum { MAX_ELEMENTS = 1 << 18 };

static float elements[MAX_ELEMENTS + 1];

static size_t bytes_of(const lap_array *array) {
    size_t bytes = lap_dtype_bytes(array->dtype);
    for (int axis = 0; axis < array->rank; axis++) bytes *= (size_t)array->shape[axis];
    return bytes;
}

static lap_status repeat(lap_executor *executor, lap_array input, long runs, lap_error *error) {
    if (bytes_of(&input) >= sizeof elements)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the input is too large");
    for (int i = 0; i <= MAX_ELEMENTS; i++) elements[i] = (float)(i * 37 % 101) / 29 - 2;
    for (long run = 0; run < runs; run++) {
        const lap_array *outputs;
        size_t count;
        input.data = elements + run % 2;
        LAP_TRY(lap_executor_run(executor, NULL, &input, 1, &outputs, &count, error));
        uint64_t hash = 0;
        for (size_t i = 0, bytes = bytes_of(outputs); i < bytes; i++)
            hash = hash * 1099511628211 + ((const uint8_t *)outputs->data)[i];
        printf("%" PRIx64 "\n", hash);
    }
    return LAP_OK;
}

int main(int argc, char **argv) {
    if (argc != ARGUMENTS) return 2;
    lap_error error;
    lap_module *module = NULL;
    lap_executor *executor = NULL;
    lap_context_options options = {.size = sizeof options, .device = argv[DEVICE], .strict = true};
    bool failed = lap_module_open(argv[MODEL], NULL, &module, &error) != LAP_OK ||
                  lap_executor_create(module, &options, &executor, &error) != LAP_OK ||
                  repeat(executor, lap_module_method(module, 0)->inputs[0], strtol(argv[RUNS], NULL, 10),
                         &error) != LAP_OK;
    if (failed) fprintf(stderr, "%s\n", error.message);
    lap_executor_free(executor);
    lap_module_close(module);
    return failed;
}
