// Rounding differs from one NPU to the next, and a deep model magnifies that. So the CPU computes the
// partition twice, the second time with some results of every layer a step off, and that distance is the
// measure.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/npu/internal.h"
#include "base/arith.h"
#include "base/random.h"

enum { PLAIN, NUDGED, DELEGATED, RUNS };
enum { NUDGED_SHARE = 8, NOISE_FACTOR = 3 }; // one element in so many goes up, and one down

typedef struct proof {
    lap_npu *npu;
    const lap_partition *partition;
    lap_backend *cpu;
    char *arenas[RUNS];
    void **host; // by storage id
    uint64_t seed;
} proof;

static float *floats_in(const proof *p, int run, const lap_storage *storage) {
    return (float *)(void *)(p->arenas[run] + p->partition->offsets[storage->id]);
}

// Small numbers are the likelier, as in real activations.
static void make_up_input(proof *p, const lap_storage *storage, lap_levels levels) {
    float *x = floats_in(p, PLAIN, storage);
    for (size_t i = 0; i < storage->bytes / sizeof *x; i++) {
        double steps = levels.low + lap_random_unit(&p->seed) * (levels.high - levels.low);
        x[i] = lap_nearest((float)(steps * lap_random_unit(&p->seed))) * levels.step;
    }
    for (int run = NUDGED; run < RUNS; run++) memcpy(floats_in(p, run, storage), x, storage->bytes);
}

static void make_up_inputs(proof *p, const lap_npu_executable *e) {
    for (const lap_segment *s = e->segments; s < e->segments + e->segment_count; s++)
        for (const lap_port *port = s->inputs; port < s->inputs + s->input_count; port++)
            for (size_t i = 0; i < p->partition->import_count; i++)
                if (p->partition->imports[i] == port->view.storage)
                    make_up_input(p, port->view.storage, port->levels);
}

static void nudge(proof *p, const lap_storage *storage) {
    lap_levels levels = storage->levels;
    float *y = floats_in(p, NUDGED, storage), low = (float)levels.low * levels.step,
          high = (float)levels.high * levels.step;
    for (size_t i = 0; i < storage->bytes / sizeof *y; i++) {
        uint64_t draw = y[i] > low && y[i] < high ? lap_random(&p->seed) % NUDGED_SHARE : NUDGED_SHARE;
        y[i] += levels.step * (float)((draw == 0) - (draw == 1));
    }
}

// Runs a layer's nodes on the CPU. What they pass on to each other lies in its arena.
static lap_status compute(proof *p, const lap_group *layer, size_t *offsets, lap_error *error) {
    const lap_storage *y = lap_group_output(layer)->storage;
    lap_group groups[LAP_MAX_GROUP_NODES] = {0};
    lap_partition alone = {.backend = p->cpu, .groups = groups, .offsets = offsets, .is_probe = true};
    for (const lap_node *const *node = lap_group_nodes(layer); *node; node++) {
        const lap_storage *passed = (*node)->output.storage;
        groups[alone.group_count++].main = *node;
        offsets[passed->id] = alone.arena_bytes;
        alone.arena_bytes += passed == y ? 0 : lap_round_up(passed->bytes, LAP_ARENA_ALIGNMENT);
    }
    lap_executable *executable;
    LAP_TRY(p->cpu->methods->prepare(p->cpu, &alone, &executable, error));
    lap_operands operands = lap_group_operands(layer);
    lap_status status = lap_go_on(&p->npu->base.cancel, error);
    for (int run = PLAIN; status == LAP_OK && run <= NUDGED; run++) {
        for (size_t i = 0; i < operands.count; i++) {
            const lap_storage *storage = operands.values[i]->storage;
            if (storage->kind == LAP_TEMPORARY) p->host[storage->id] = floats_in(p, run, storage);
        }
        status = p->cpu->methods->run(p->cpu, executable, p->host, error);
    }
    p->cpu->methods->release(p->cpu, executable);
    if (lap_layer_kind_of(layer)->rounds) nudge(p, y);
    return status;
}

// An NPU that computes nothing leaves one code everywhere, however much the model magnifies rounding.
static lap_status judge(const proof *p, const lap_storage *y, lap_error *error) {
    const float *expected = floats_in(p, PLAIN, y), *nudged = floats_in(p, NUDGED, y),
                *actual = floats_in(p, DELEGATED, y);
    size_t count = y->bytes / sizeof *actual;
    double step = y->levels.step, errors = 0, noise = 0, spread = 0, slack = p->npu->base.slack;
    bool is_flat = true;
    for (size_t i = 0; i < count; i++) {
        errors += pow((actual[i] - expected[i]) / step, 2);
        noise += pow((nudged[i] - expected[i]) / step, 2);
        spread += pow((expected[i] - expected[0]) / step, 2);
        is_flat &= actual[i] == actual[0];
    }
    double off = sqrt(errors / (double)count),
           allowed = slack * (1 + NOISE_FACTOR * sqrt(noise / (double)count));
    is_flat &= sqrt(spread / (double)count) > 2 * slack;
    if (off <= allowed && !is_flat) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE,
                    "%s has failed the self-check: it reports success, but %s, on average %.1f quantization "
                    "steps from the CPU's; "
                    "`lapilli verify` names the operator",
                    p->npu->base.device.id,
                    is_flat ? "gives one number for all results" : "gives wrong results", off);
}

static size_t count_storages(const lap_partition *partition) {
    size_t count = 0;
    for (const lap_group *group = partition->groups; group < partition->groups + partition->group_count;
         group++)
        for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
            for (int i = 0; i <= (*node)->input_count; i++)
                count = LAP_MAX(count, lap_node_operand(*node, i)->storage->id + 1);
    return count;
}

static lap_status conduct(proof *p, lap_npu_executable *e, lap_arena *arena, lap_error *error) {
    const lap_partition *partition = p->partition;
    size_t count = count_storages(partition), *offsets = LAP_NEW(arena, size_t, count);
    bool allocated = offsets && (p->host = LAP_NEW(arena, void *, count));
    for (int run = 0; allocated && run < RUNS; run++)
        allocated = (p->arenas[run] = LAP_NEW(arena, char, partition->arena_bytes));
    if (!allocated) return LAP_NO_MEMORY(error);
    make_up_inputs(p, e);
    for (size_t i = 0; i < e->segment_count; i++)
        LAP_TRY(lap_segment_run(&e->segments[i], partition, NULL, p->arenas[DELEGATED], error));
    for (size_t i = 0; i < partition->group_count; i++)
        LAP_TRY(compute(p, &partition->groups[i], offsets, error));
    for (size_t i = 0; i < partition->export_count; i++) LAP_TRY(judge(p, partition->exports[i], error));
    return LAP_OK;
}

lap_status lap_npu_prove(lap_npu *npu, lap_npu_executable *executable, lap_error *error) {
    proof p = {.npu = npu, .partition = executable->base.partition};
    lap_arena arena = {0};
    LAP_TRY(lap_cpu_open(NULL, npu->library.threads, &p.cpu, error));
    lap_status status = conduct(&p, executable, &arena, error);
    p.cpu->methods->close(p.cpu);
    lap_arena_free(&arena);
    return status;
}
