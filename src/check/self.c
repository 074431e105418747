#include "check/self.h"

#include <math.h>

#include "backend/work.h"
#include "base/arith.h"
#include "base/random.h"
#include "check/probe.h"
#include "tensor/cache.h"

enum { FARTHEST = 8192 }; // positions; a longer cache would take much memory and run no other code
enum { SMALL_INTEGERS = 8 };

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
            reach =
                LAP_MAX(reach, LAP_MIN(lap_position_limit(node) + node->inputs[0].shape.size[0], FARTHEST));
    }
    return reach;
}

// Gives the node a cache of its own, with only the rows that it sees, a head's together.
static void shorten_cache(lap_excerpt *e, lap_value *cache, int64_t tokens) {
    int64_t *size = cache->shape.size;
    size[0] = LAP_MIN(size[0], LAP_MAX(FARTHEST, tokens));
    size_t id = e->storage_count++;
    e->origins[id] = e->origins[cache->storage->id];
    e->storages[id] =
        (lap_storage){.id = id, .bytes = lap_type_bytes(cache->type, lap_shape_elements(&cache->shape))};
    *cache = (lap_value){&e->storages[id], cache->type, cache->shape, {size[2], size[0] * size[2], 1}, 0};
}

static void shorten_caches(lap_excerpt *e) {
    lap_node *last = &e->nodes[e->node_count - 1];
    int64_t tokens = last->inputs[0].shape.size[0];
    if (last->op == LAP_OP_CACHE_WRITE) shorten_cache(e, &last->output, tokens);
    for (int i = 1; last->op == LAP_OP_ATTENTION && i <= 2; i++) shorten_cache(e, &last->inputs[i], tokens);
}

// Both signs, none near zero, and some beyond 1, so that every function has something in its domain.
static void make_up_floats(lap_type type, char *memory, size_t bytes, uint64_t *seed) {
    size_t count = bytes / lap_types[type].block_bytes * lap_types[type].block_elements;
    for (size_t done = 0; done < count; done += LAP_SPAN) {
        float x[LAP_SPAN];
        size_t span = LAP_MIN(count - done, LAP_SPAN);
        for (size_t i = 0; i < span; i++) {
            float unit = (float)(int32_t)lap_random(seed) * 0x1p-31F;
            x[i] = unit * 1.2F + copysignf(0.05F, unit);
        }
        void *target = memory + lap_type_bytes(type, done);
        if (type == LAP_Q8_CACHE)
            lap_cache_encode(x, target, span);
        else
            lap_type_encode(type, x, target, span);
    }
}

// Indices cover what they index, and other integers are small.
static void make_up_integers(const lap_node *node, const lap_value *x, int32_t *memory, uint64_t *seed) {
    int64_t first = 0, count = SMALL_INTEGERS;
    if (node->op == LAP_OP_EMBEDDING) {
        first = node->first_row;
        count = node->inputs[0].shape.size[0];
    } else if (x == &node->inputs[1] && (node->op == LAP_OP_GATHER || node->op == LAP_OP_SCATTER)) {
        const lap_value *lines = node->op == LAP_OP_GATHER ? &node->inputs[0] : &node->output;
        count = lines->shape.size[lines->shape.rank - 1];
    }
    for (size_t i = 0; i < x->storage->bytes / sizeof *memory; i++)
        memory[i] = (int32_t)(first + (int64_t)(lap_random(seed) % (uint64_t)count));
}

static void make_up_inputs(lap_excerpt *e) {
    const lap_node *main_node = e->step.node[LAP_ROLE_MAIN];
    lap_operands operands = lap_step_operands(&e->step);
    uint64_t seed = 0;
    for (size_t i = 0; i < operands.count - (main_node->op != LAP_OP_SCATTER); i++) {
        const lap_value *x = operands.values[i];
        if (x->storage->kind == LAP_CONSTANT) continue;
        void *memory = lap_excerpt_at(e, e->before, x->storage);
        if (x->type == LAP_I32)
            make_up_integers(main_node, x, memory, &seed);
        else
            make_up_floats(x->type, memory, x->storage->bytes, &seed);
    }
    int64_t limit = FARTHEST;
    for (const lap_node *node = e->nodes; node < e->nodes + e->node_count; node++) {
        if (lap_position_input(node)) limit = LAP_MIN(limit, lap_position_limit(node));
    }
    for (const lap_node *node = e->nodes; node < e->nodes + e->node_count; node++) {
        const lap_value *position = lap_position_input(node);
        if (position && position->storage->kind != LAP_CONSTANT)
            ((int32_t *)lap_excerpt_at(e, e->before, position->storage))[position->offset] =
                (int32_t)limit - 1;
    }
}

static lap_status try_step(const lap_probe *probe, const lap_step *step, lap_finding *finding,
                           lap_error *error) {
    lap_excerpt e;
    lap_excerpt_copy(step, &e);
    shorten_caches(&e);
    e.is_sampled = true;
    LAP_TRY(lap_excerpt_lay_out(&e, error));
    make_up_inputs(&e);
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
        if (!admitted) LAP_TRY(backend->methods->admit(backend, partition, error));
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

lap_status lap_self_check(const lap_program *program, const lap_runtime *runtime, lap_error *error) {
    lap_backend *device = runtime->targets.device;
    lap_ledger *ledger = device->ledger;
    if (!ledger || !ledger->checks) return LAP_OK;
    size_t faults = ledger->faults;
    lap_probe probe = {.backend = device, .ledger = ledger, .repeats = 1};
    lap_status status = LAP_OK;
    for (size_t p = 0; status == LAP_OK && p < program->schedule.partition_count; p++)
        if (program->schedule.partitions[p].backend == device)
            status = check_partition(&probe, &program->schedule.partitions[p], runtime->threads, error);
    if (probe.pool) lap_ledger_save(ledger);
    lap_pool_free(probe.pool);
    if (status != LAP_OK || ledger->faults == faults) return status;
    device->fault = LAP_FAULT_KERNEL;
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "%s has failed the self-check with %s; the next run avoids that",
                    device->device.id, lap_ledger_print(ledger).text);
}
