#include "check/probe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check/codes.h"

typedef struct probe_run {
    const lap_probe *probe;
    lap_isolated_group *isolated;
    lap_precision precision;
    double tolerance;
    lap_executable *executable;
    char *actual, *first_output, *perturbed;
} probe_run;

static size_t changed_words(const char *a, const char *b, size_t first, size_t end) {
    size_t count = 0;
    if (memcmp(a + first, b + first, end - first) == 0) return 0;
    for (size_t at = first; at < end; at += 2) count += memcmp(a + at, b + at, end - at < 2 ? 1 : 2) != 0;
    return (count + 1) / 2;
}

// The words that the device has changed outside the results.
static size_t count_overwritten(const probe_run *p) {
    const lap_isolated_group *isolated = p->isolated;
    const lap_storage *low = lap_group_output(&isolated->group)->storage, *high = low;
    if (isolated->group.stored) {
        const lap_storage *stored = isolated->group.stored->output.storage;
        *(isolated->offsets[stored->id] < isolated->offsets[low->id] ? &low : &high) = stored;
    }
    size_t first = isolated->offsets[low->id], second = isolated->offsets[high->id];
    return changed_words(p->actual, isolated->before, 0, first) +
           (low == high ? 0 : changed_words(p->actual, isolated->before, first + low->bytes, second)) +
           changed_words(p->actual, isolated->before, second + high->bytes, isolated->device_bytes);
}

static lap_status judge_result(probe_run *p, const lap_node *node, size_t overwritten, lap_finding *finding,
                               lap_error *error) {
    lap_isolated_group *isolated = p->isolated;
    const lap_value *y = &node->output;
    size_t at = isolated->offsets[y->storage->id], bytes = y->storage->bytes;
    lap_expectation wanted = {
        y->type, bytes, isolated->expected + at, isolated->before + at, isolated->is_sampled, 0, 0};
    if (node->op == LAP_OP_MAP && node->function == LAP_FN_FAKE_QUANTIZE) wanted.scale = fabsf(node->beta);
    lap_expect_quantized(&wanted, y->storage, p->probe->backend->slack);

    lap_distance distance = lap_compare(&wanted, p->actual + at);
    distance.overwritten += overwritten;
    *finding = lap_judge(distance, p->tolerance, (lap_distance){0});
    if (finding->flaw != LAP_FLAW_WRONG || isinf(distance.error)) return LAP_OK;
    lap_perturbation how = {p->precision, p->tolerance};
    if (!p->perturbed) LAP_TRY(lap_isolated_compute(isolated, p->probe->pool, &how, &p->perturbed, error));
    lap_distance perturbed = lap_compare(&wanted, p->perturbed + at);
    if (p->precision == LAP_PRECISION_INT8) perturbed = lap_repeated_rounding(perturbed);
    *finding = lap_judge(distance, p->tolerance, perturbed);
    return LAP_OK;
}

static lap_status judge(probe_run *p, lap_finding *finding, lap_error *error) {
    const lap_group *group = &p->isolated->group;
    lap_finding stored = {0};
    size_t past_codes = lap_isolated_decode(p->isolated, p->actual);
    LAP_TRY(judge_result(p, lap_group_last(group), past_codes + count_overwritten(p), finding, error));
    if (group->stored) LAP_TRY(judge_result(p, group->stored, 0, &stored, error));
    *finding = lap_finding_worse(stored, *finding);
    return LAP_OK;
}

static lap_status run_once(probe_run *p, lap_error *error) {
    lap_backend *backend = p->probe->backend;
    lap_extent arena = {.bytes = p->isolated->device_bytes};
    void *nothing_on_host[LAP_GROUP_STORAGES] = {0};
    lap_isolated_encode(p->isolated, p->actual);
    LAP_TRY(backend->methods->transfer(backend, arena, p->actual, LAP_TO_DEVICE, error));
    LAP_TRY(backend->methods->run(backend, p->executable, nothing_on_host, error));
    return backend->methods->transfer(backend, arena, p->actual, LAP_TO_HOST, error);
}

static lap_status repeat(probe_run *p, lap_finding *finding, lap_error *error) {
    const lap_storage *y = lap_group_output(&p->isolated->group)->storage;
    p->actual = malloc(p->isolated->device_bytes);
    p->first_output = p->probe->repeats > 1 ? malloc(y->bytes) : NULL;
    if (!p->actual || (p->probe->repeats > 1 && !p->first_output)) return LAP_NO_MEMORY(error);
    const void *output = lap_isolated_at(p->isolated, p->actual, y);
    bool changes = false;
    for (int i = 0; i < p->probe->repeats; i++) {
        lap_finding found;
        LAP_TRY(run_once(p, error));
        LAP_TRY(judge(p, &found, error));
        *finding = lap_finding_worse(*finding, found);
        if (i == 0 && p->first_output) memcpy(p->first_output, output, y->bytes);
        changes |= p->first_output && memcmp(p->first_output, output, y->bytes) != 0;
    }
    if (changes && !p->isolated->has_write_conflict) finding->flaw = LAP_FLAW_UNSTABLE;
    return LAP_OK;
}

lap_status lap_probe_run(const lap_probe *probe, lap_isolated_group *isolated, lap_finding *finding,
                         lap_error *error) {
    lap_backend *backend = probe->backend;
    lap_kernel_info kernel = backend->methods->kernel(backend, &isolated->group);
    *finding = (lap_finding){0};
    if (!kernel.name) return LAP_OK; // it has just been blocklisted, or no kernel suits a changed copy
    probe_run p = {.probe = probe,
                   .isolated = isolated,
                   .precision = kernel.precision,
                   .tolerance = lap_tolerance(kernel.precision, &isolated->group)};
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
    lap_status status = backend->methods->prepare(backend, &alone, &p.executable, error);
    if (status == LAP_OK) {
        status = repeat(&p, finding, error);
        backend->methods->release(backend, p.executable);
    }
    lap_crash_marker_clear(marker);
    free(p.actual);
    free(p.first_output);
    free(p.perturbed);
    return status;
}
