#include "check/probe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct trial {
    const lap_probe *probe;
    lap_isolated_group *isolated;
    double tolerance;
    lap_executable *executable;
    char *actual, *first_output, *shaken;
} trial;

static size_t changed_words(const char *a, const char *b, size_t first, size_t end) {
    size_t count = 0;
    if (memcmp(a + first, b + first, end - first) == 0) return 0;
    for (size_t at = first; at < end; at += 2) count += memcmp(a + at, b + at, end - at < 2 ? 1 : 2) != 0;
    return (count + 1) / 2;
}

static lap_status judge(trial *t, lap_finding *finding, lap_error *error) {
    lap_isolated_group *e = t->isolated;
    const lap_value *y = lap_group_output(&e->group);
    const lap_node *last = &e->nodes[e->node_count - 1];
    size_t at = e->offsets[y->storage->id], bytes = y->storage->bytes;
    lap_expectation wanted = {y->type, bytes, e->expected + at, e->before + at, e->is_sampled, 0, 0};
    if (last->op == LAP_OP_MAP && last->function == LAP_FN_FAKE_QUANTIZE) wanted.step = fabsf(last->beta);
    lap_expect_quantized(&wanted, y->storage, t->probe->backend->slack);

    lap_distance distance = lap_compare(&wanted, t->actual + at);
    distance.overwritten += changed_words(t->actual, e->before, 0, at) +
                            changed_words(t->actual, e->before, at + bytes, e->device_bytes);
    *finding = lap_judge(distance, t->tolerance, (lap_distance){0});
    if (finding->flaw != LAP_FLAW_WRONG || isinf(distance.error)) return LAP_OK;
    if (!t->shaken) LAP_TRY(lap_isolated_compute(e, t->probe->pool, t->tolerance, &t->shaken, error));
    *finding = lap_judge(distance, t->tolerance, lap_compare(&wanted, t->shaken + at));
    return LAP_OK;
}

static lap_status run_once(trial *t, lap_error *error) {
    lap_backend *backend = t->probe->backend;
    lap_extent arena = {.bytes = t->isolated->device_bytes};
    void *nothing_on_host[LAP_GROUP_STORAGES] = {0};
    LAP_TRY(backend->methods->transfer(backend, arena, t->isolated->before, LAP_TO_DEVICE, error));
    LAP_TRY(backend->methods->run(backend, t->executable, nothing_on_host, error));
    return backend->methods->transfer(backend, arena, t->actual, LAP_TO_HOST, error);
}

static lap_status repeat(trial *t, lap_finding *finding, lap_error *error) {
    const lap_storage *y = lap_group_output(&t->isolated->group)->storage;
    t->actual = malloc(t->isolated->device_bytes);
    t->first_output = t->probe->repeats > 1 ? malloc(y->bytes) : NULL;
    if (!t->actual || (t->probe->repeats > 1 && !t->first_output)) return LAP_NO_MEMORY(error);
    const void *output = lap_isolated_at(t->isolated, t->actual, y);
    bool changes = false;
    for (int i = 0; i < t->probe->repeats; i++) {
        lap_finding found;
        LAP_TRY(run_once(t, error));
        LAP_TRY(judge(t, &found, error));
        *finding = lap_finding_worse(*finding, found);
        if (i == 0 && t->first_output) memcpy(t->first_output, output, y->bytes);
        changes |= t->first_output && memcmp(t->first_output, output, y->bytes) != 0;
    }
    if (changes && !t->isolated->is_contested) finding->flaw = LAP_FLAW_UNSTABLE;
    return LAP_OK;
}

lap_status lap_probe_run(const lap_probe *probe, lap_isolated_group *isolated, lap_finding *finding,
                         lap_error *error) {
    lap_backend *backend = probe->backend;
    lap_kernel_info kernel = backend->methods->kernel(backend, &isolated->group);
    *finding = (lap_finding){0};
    if (!kernel.name) return LAP_OK; // it has just been set aside, or a changed isolated group suits none
    trial t = {
        .probe = probe, .isolated = isolated, .tolerance = lap_tolerance(kernel.precision, &isolated->group)};
    lap_partition alone = {.backend = backend,
                           .groups = &isolated->group,
                           .group_count = 1,
                           .offsets = isolated->offsets,
                           .arena_bytes = isolated->device_bytes,
                           .is_probe = true};
    lap_variant variant =
        backend->methods->variant ? backend->methods->variant(backend, &isolated->group) : (lap_variant){0};
    lap_crash_marker marker = lap_crash_marker_set(variant.kernel ? probe->verdicts->crashes_path : NULL,
                                                   variant.kernel, variant.exact);
    lap_status status = backend->methods->prepare(backend, &alone, &t.executable, error);
    if (status == LAP_OK) {
        status = repeat(&t, finding, error);
        backend->methods->release(backend, t.executable);
    }
    lap_crash_marker_clear(marker);
    free(t.actual);
    free(t.first_output);
    free(t.shaken);
    return status;
}
