// The self-check: runs a partition once on synthetic inputs, and compares it with the CPU.
//
// No fixed tolerance would do, since NPUs round differently and a deep model magnifies that. So the CPU
// computes the partition twice, the second time with noise of one quantization step on some results of every
// layer. The distance between those two runs sets the tolerance.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/npu/internal.h"
#include "base/arith.h"
#include "base/random.h"

enum { EXACT, NOISY, DELEGATED, RUNS };
enum { NOISY_SHARE = 8, NOISE_FACTOR = 3 }; // one element in so many goes up, and one down

typedef struct self_check {
    lap_npu *npu;
    const lap_partition *partition;
    lap_backend *cpu;
    char *arenas[RUNS];
    void **host; // by storage id
    uint64_t seed;
} self_check;

static float *floats_in(const self_check *c, int run, const lap_storage *storage) {
    return (float *)(void *)(c->arenas[run] + c->partition->offsets[storage->id]);
}

// Small numbers are the likelier, as in real activations.
static void synthesize_input(self_check *c, const lap_storage *storage, lap_quant_params quant) {
    float *x = floats_in(c, EXACT, storage);
    for (size_t i = 0; i < storage->bytes / sizeof *x; i++) {
        double scaled = quant.low - quant.zero_point + lap_random_unit(&c->seed) * (quant.high - quant.low);
        x[i] = lap_nearest((float)(scaled * lap_random_unit(&c->seed))) * quant.scale;
    }
    for (int run = NOISY; run < RUNS; run++) memcpy(floats_in(c, run, storage), x, storage->bytes);
}

static void synthesize_inputs(self_check *c, const lap_npu_executable *e) {
    for (const lap_segment *s = e->segments; s < e->segments + e->segment_count; s++)
        for (const lap_port *port = s->inputs; port < s->inputs + s->input_count; port++)
            for (size_t i = 0; i < c->partition->import_count; i++)
                if (c->partition->imports[i] == port->view.storage)
                    synthesize_input(c, port->view.storage, port->quant);
}

static void add_noise(self_check *c, const lap_storage *storage) {
    lap_quant_params quant = storage->quant;
    float *y = floats_in(c, NOISY, storage), low = (float)(quant.low - quant.zero_point) * quant.scale,
          high = (float)(quant.high - quant.zero_point) * quant.scale;
    for (size_t i = 0; i < storage->bytes / sizeof *y; i++) {
        uint64_t draw = y[i] > low && y[i] < high ? lap_random(&c->seed) % NOISY_SHARE : NOISY_SHARE;
        y[i] += quant.scale * (float)((draw == 0) - (draw == 1));
    }
}

// Runs a layer's nodes on the CPU. What they pass on to each other lies in its arena.
static lap_status compute(self_check *c, const lap_group *layer, size_t *offsets, lap_error *error) {
    const lap_storage *y = lap_group_output(layer)->storage;
    lap_group groups[LAP_MAX_GROUP_NODES] = {0};
    lap_partition alone = {.backend = c->cpu, .groups = groups, .offsets = offsets, .is_probe = true};
    for (const lap_node *const *node = lap_group_nodes(layer); *node; node++) {
        const lap_storage *passed = (*node)->output.storage;
        groups[alone.group_count++].main = *node;
        offsets[passed->id] = alone.arena_bytes;
        alone.arena_bytes += passed == y ? 0 : lap_round_up(passed->bytes, LAP_ARENA_ALIGNMENT);
    }
    lap_executable *executable;
    LAP_TRY(c->cpu->methods->prepare(c->cpu, &alone, &executable, error));
    lap_operands operands = lap_group_operands(layer);
    lap_status status = lap_go_on(&c->npu->base.cancel, error);
    for (int run = EXACT; status == LAP_OK && run <= NOISY; run++) {
        for (size_t i = 0; i < operands.count; i++) {
            const lap_storage *storage = operands.values[i]->storage;
            if (storage->kind == LAP_TEMPORARY) c->host[storage->id] = floats_in(c, run, storage);
        }
        status = c->cpu->methods->run(c->cpu, executable, c->host, error);
    }
    c->cpu->methods->release(c->cpu, executable);
    if (lap_layer_requantizes(lap_layer_kind_of(layer))) add_noise(c, y);
    return status;
}

// An NPU that computes nothing leaves one code everywhere, however much the model magnifies rounding.
static lap_status judge(const self_check *c, const lap_storage *y, lap_error *error) {
    const float *expected = floats_in(c, EXACT, y), *noisy = floats_in(c, NOISY, y),
                *actual = floats_in(c, DELEGATED, y);
    size_t count = y->bytes / sizeof *actual;
    double scale = y->quant.scale, errors = 0, noise = 0, spread = 0, slack = c->npu->base.slack;
    bool is_flat = true;
    for (size_t i = 0; i < count; i++) {
        errors += pow((actual[i] - expected[i]) / scale, 2);
        noise += pow((noisy[i] - expected[i]) / scale, 2);
        spread += pow((expected[i] - expected[0]) / scale, 2);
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
                    c->npu->base.device.id,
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

static lap_status run_and_compare(self_check *c, lap_npu_executable *e, lap_arena *arena, lap_error *error) {
    const lap_partition *partition = c->partition;
    size_t count = count_storages(partition), *offsets = LAP_NEW(arena, size_t, count);
    bool allocated = offsets && (c->host = LAP_NEW(arena, void *, count));
    for (int run = 0; allocated && run < RUNS; run++)
        allocated = (c->arenas[run] = LAP_NEW(arena, char, partition->arena_bytes));
    if (!allocated) return LAP_NO_MEMORY(error);
    synthesize_inputs(c, e);
    for (size_t i = 0; i < e->segment_count; i++)
        LAP_TRY(lap_segment_run(&e->segments[i], partition, NULL, c->arenas[DELEGATED], error));
    for (size_t i = 0; i < partition->group_count; i++)
        LAP_TRY(compute(c, &partition->groups[i], offsets, error));
    for (size_t i = 0; i < partition->export_count; i++) LAP_TRY(judge(c, partition->exports[i], error));
    return LAP_OK;
}

lap_status lap_npu_self_check(lap_npu *npu, lap_npu_executable *executable, lap_error *error) {
    self_check c = {.npu = npu, .partition = executable->base.partition};
    lap_arena arena = {0};
    LAP_TRY(lap_cpu_open(NULL, npu->library.threads, &c.cpu, error));
    lap_status status = run_and_compare(&c, executable, &arena, error);
    c.cpu->methods->close(c.cpu);
    lap_arena_free(&arena);
    return status;
}
