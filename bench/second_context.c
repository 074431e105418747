// Measures what a second context on the same model and device costs, against the first.
//
//     cmake --build build --target second_context
//     build/bin/second_context MODEL DEVICE [TOKENS]
//
// Each context holds 2,048 tokens. It is ready when lap_context_create returns. Its memory is taken after it
// has been fed TOKENS, by default all, since pages count only once they are touched. Memory is the process's
// resident set, and what the driver says is used of a discrete GPU. Run it twice: the first run also compiles
// and checks the shaders.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backend/gpu/gpu.h"
#include "lapilli/lapilli.h"
#include "runtime/runtime.h"

enum { MODEL = 1, DEVICE, TOKENS };
enum { LENGTH = 2048 };

typedef struct cost {
    double ready, first_token; // seconds from the start of lap_context_create
    double host_bytes, gpu_bytes;
} cost;

static lap_error error;

static void check(lap_status status) {
    if (status == LAP_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static double resident_bytes(void) {
    char line[128] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file)) check(LAP_FAIL(&error, LAP_ERROR_IO, "cannot read /proc"));
    fclose(file);
    (void)strtod(line, &rest);
    return strtod(rest, NULL) * (double)sysconf(_SC_PAGESIZE);
}

static lap_context *start(const lap_model *model, const lap_context_options *options, size_t tokens,
                          cost *c) {
    static const int32_t ids[LENGTH];
    lap_context *context;
    int32_t next;
    double before = resident_bytes(), began = lap_seconds();
    check(lap_context_create(model, options, &context, &error));
    c->ready = lap_seconds() - began;
    check(lap_context_feed_greedy(context, ids, 1, &next, &error));
    c->first_token = lap_seconds() - began;
    check(lap_context_rewind(context, 0, &error));
    check(lap_context_feed_greedy(context, ids, tokens, &next, &error));
    c->host_bytes = resident_bytes() - before;
    return context;
}

// Opening the GPU any earlier would make the first context look faster than it is. So a context's part of
// the GPU's memory is what freeing it gives back.
static void free_and_measure(lap_context *contexts[2], cost costs[2]) {
    const lap_device_info *device = lap_context_describe(contexts[0])->device;
    lap_runtime probe = {0};
    if (device->discrete)
        check(lap_runtime_open(&(lap_context_options){.device = device->id}, &probe, &error));
    const lap_backend *gpu = probe.targets.device;
    if (gpu && lap_gpu_available_bytes(gpu) == UINT64_MAX)
        printf("The driver does not say how much of the GPU's memory is used, so that is left out.\n");
    for (int i = 1; i >= 0; i--) {
        double before = gpu ? (double)lap_gpu_available_bytes(gpu) : 0;
        lap_context_free(contexts[i]);
        costs[i].gpu_bytes = gpu ? (double)lap_gpu_available_bytes(gpu) - before : 0;
    }
    lap_runtime_close(&probe);
}

int main(int argc, char **argv) {
    size_t tokens = argc > TOKENS ? strtoul(argv[TOKENS], NULL, 10) : LENGTH;
    if (argc <= DEVICE || tokens < 1 || tokens > LENGTH) {
        fprintf(stderr, "usage: second_context MODEL DEVICE [TOKENS, from 1 to %d]\n", LENGTH);
        return 2;
    }
    lap_model *model;
    check(lap_model_open(argv[MODEL], &model, &error));
    lap_context_options options = {.size = sizeof options, .device = argv[DEVICE], .length = LENGTH};
    lap_context *contexts[2];
    cost costs[2];
    for (int i = 0; i < 2; i++) contexts[i] = start(model, &options, tokens, &costs[i]);
    printf("%s\n", lap_context_describe(contexts[0])->device->name);
    free_and_measure(contexts, costs);
    lap_model_close(model);

    for (int i = 0; i < 2; i++)
        printf("context %d: ready in %.1f ms, first token at %.1f ms, %.1f MiB of RAM, %.1f MiB of a "
               "discrete GPU\n",
               i + 1, costs[i].ready * 1000, costs[i].first_token * 1000, costs[i].host_bytes / LAP_MIB,
               costs[i].gpu_bytes / LAP_MIB);
    printf("second / first: memory %.3f, time until ready %.3f\n",
           (costs[1].host_bytes + costs[1].gpu_bytes) / (costs[0].host_bytes + costs[0].gpu_bytes),
           costs[1].ready / costs[0].ready);
    return 0;
}
