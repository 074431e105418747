#include "check/self.h"

#include "backend/work.h"
#include "base/arith.h"
#include "check/probe.h"
#include "check/staging.h"

// The longest sum or the farthest position in a step. A variant is checked again when this grows.
static int64_t reach_of(const lap_step *step) {
    const lap_node *main_node = step->node[LAP_ROLE_MAIN];
    double terms = lap_node_operations(main_node, 0) / (double)lap_shape_elements(&main_node->output.shape);
    int64_t reach = main_node->op == LAP_OP_ATTENTION ? 0 : (int64_t)terms;
    if (main_node->op == LAP_OP_SCAN || main_node->op == LAP_OP_SOFTMAX || main_node->op == LAP_OP_ARGSORT)
        reach = main_node->output.shape.size[main_node->output.shape.rank - 1];
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        const lap_node *node = step->node[role];
        if (node && lap_position_input(node))
            reach = LAP_MAX(reach,
                            LAP_MIN(lap_position_limit(node) + node->inputs[0].shape.size[0], LAP_FARTHEST));
    }
    return reach;
}

static lap_status try_step(const lap_probe *probe, const lap_step *step, lap_finding *finding,
                           lap_error *error) {
    lap_excerpt e;
    LAP_TRY(lap_stage(probe->backend, step, &e, error));
    lap_status status = lap_excerpt_compute(&e, probe->pool, 0, &e.expected, error);
    if (status == LAP_OK) status = lap_probe_run(probe, &e, finding, error);
    lap_excerpt_free(&e);
    return status;
}

// The pool starts with the first step that needs it, so it also tells whether anything was checked.
static lap_status check_partition(lap_probe *probe, const lap_partition *partition, int threads,
                                  lap_error *error) {
    lap_backend *backend = probe->backend;
    bool admitted = false;
    for (const lap_step *step = partition->steps; step < partition->steps + partition->step_count; step++) {
        lap_variant variant = backend->methods->variant(backend, step);
        int64_t reach = reach_of(step);
        if (!variant.kernel || lap_ledger_trusts(backend->ledger, variant, reach)) continue;
        if (!probe->pool) LAP_TRY(lap_pool_create(threads, &probe->pool, error));
        if (!admitted && backend->methods->admit) LAP_TRY(backend->methods->admit(backend, partition, error));
        admitted = true;
        lap_finding finding;
        LAP_TRY(try_step(probe, step, &finding, error));
        if (!finding.flaw)
            lap_ledger_trust(backend->ledger, variant, reach);
        else if (!lap_ledger_bar(backend->ledger, variant, LAP_WRONG))
            return LAP_NO_MEMORY(error);
    }
    return LAP_OK;
}

static lap_status check_backend(const lap_program *program, lap_backend *device, int threads,
                                lap_error *error) {
    lap_ledger *ledger = device ? device->ledger : NULL;
    if (!ledger || !ledger->checks) return LAP_OK;
    size_t faults = ledger->faults;
    lap_probe probe = {.backend = device, .ledger = ledger, .repeats = 1};
    lap_status status = LAP_OK;
    for (size_t p = 0; status == LAP_OK && p < program->schedule.partition_count; p++)
        if (program->schedule.partitions[p].backend == device)
            status = check_partition(&probe, &program->schedule.partitions[p], threads, error);
    if (probe.pool) lap_ledger_save(ledger);
    lap_pool_free(probe.pool);
    if (status != LAP_OK || ledger->faults == faults) return status;
    device->fault = LAP_FAULT_KERNEL;
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "%s has failed the self-check with %s; the next run avoids that",
                    device->device.id, lap_ledger_print(ledger).text);
}

lap_status lap_self_check(const lap_program *program, const lap_runtime *runtime, lap_error *error) {
    LAP_TRY(check_backend(program, runtime->targets.accelerator, runtime->threads, error));
    return check_backend(program, runtime->targets.device, runtime->threads, error);
}

lap_status lap_self_check_step(const lap_runtime *runtime, const lap_step *step, bool *right,
                               lap_error *error) {
    lap_backend *device = runtime->targets.device;
    lap_probe probe = {.backend = device, .ledger = device->ledger, .repeats = 1};
    lap_finding finding;
    LAP_TRY(lap_pool_create(runtime->threads, &probe.pool, error));
    lap_status status = try_step(&probe, step, &finding, error);
    lap_pool_free(probe.pool);
    *right = status == LAP_OK && !finding.flaw;
    return status;
}
