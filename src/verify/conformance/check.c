#include "verify/conformance/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/arith.h"
#include "check/compare.h"
#include "tensor/half.h"
#include "verify/conformance/fixture.h"

// Views stay aligned to 16 bytes, and to no more.
enum { GUARD_BYTES = 65 * 16 };

// Tighter than for models, since the cases' data is chosen not to magnify rounding.
#define F32_TOLERANCE 1e-5

// A case on one back end.
typedef struct case_run {
    lap_program *program;
    size_t storages; // before compiling, which may add some
    bool special;    // whether results may be infinite or NaN
    double least;    // as in the fixture
    int slack;       // the back end's
    void **before;   // by storage id: the inputs and outputs as they were before the run
} case_run;

static lap_status leave_rest_to_reference(lap_targets *targets, lap_error *error) {
    targets->device->methods->close(targets->device);
    targets->device = NULL;
    targets->strict = false;
    return lap_cpu_open(LAP_REFERENCE_KERNELS, 1, &targets->device, error);
}

lap_status lap_checker_open(const lap_context_options *options, lap_checker *checker, lap_error *error) {
    lap_context_options subject = *options,
                        reference = {.device = "cpu", .kernels = LAP_REFERENCE_KERNELS, .threads = 1};
    subject.strict = true;
    *checker = (lap_checker){0};
    lap_status status = lap_runtime_open(&reference, &checker->reference, error);
    if (status == LAP_OK) status = lap_runtime_open(&subject, &checker->subject, error);
    if (status == LAP_OK && checker->subject.targets.accelerator)
        status = leave_rest_to_reference(&checker->subject.targets, error);
    if (status != LAP_OK) lap_checker_close(checker);
    return status;
}

void lap_checker_close(lap_checker *checker) {
    lap_runtime_close(&checker->subject);
    lap_runtime_close(&checker->reference);
    lap_arena_free(&checker->constants);
}

static void skip_guard(lap_value *value) {
    if (value->storage->is_input) value->offset += GUARD_BYTES / lap_types[value->type].block_bytes;
}

// Grows the inputs and outputs on both sides. Outputs become inputs too, so that their guards reach the
// device.
static void add_guards(lap_fixture *fixture) {
    lap_graph *graph = &fixture->graph;
    for (size_t i = 0; i < graph->storages.count; i++) {
        lap_storage *storage = graph->storages.items[i];
        storage->is_input |= storage->is_output;
        if (storage->is_input) storage->bytes = lap_round_up(storage->bytes, 4) + 2 * GUARD_BYTES;
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        lap_node *node = &graph->nodes.items[i];
        for (int k = 0; k < node->input_count; k++) skip_guard(&node->inputs[k]);
        skip_guard(&node->output);
    }
    for (size_t i = 0; i < fixture->fills.count; i++) skip_guard(&fixture->fills.items[i].view);
}

static lap_status compile(lap_runtime *runtime, lap_fixture *fixture, bool split, case_run *a,
                          lap_error *error) {
    lap_backend *device = lap_primary(&runtime->targets);
    size_t limit = device->max_binding_bytes, nodes = fixture->graph.nodes.count;
    if (split) {
        const lap_tensor *matrix = &fixture->graph.storages.items[fixture->matrix_storage]->constant;
        device->max_binding_bytes = device->methods->matrix_bytes(device, matrix) / 3;
    }
    a->slack = device->slack;
    a->storages = fixture->graph.storages.count;
    lap_status status = lap_program_create(runtime, &fixture->graph, &a->program, error);
    device->max_binding_bytes = limit;
    if (status == LAP_OK && split && a->program->graph.nodes.count == nodes &&
        !a->program->schedule.fallback_nodes)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "a matrix above the binding limit was not split");
    return status;
}

static bool fill(lap_fixture *fixture, case_run *a) {
    lap_graph *graph = &a->program->graph;
    void **host = a->program->host;
    for (size_t id = 0; id < a->storages; id++)
        for (size_t i = 0; graph->storages.items[id]->is_input && i < graph->storages.items[id]->bytes / 4;
             i++)
            ((uint32_t *)host[id])[i] = LAP_GUARD;
    for (const lap_fill *f = fixture->fills.items; f < fixture->fills.items + fixture->fills.count; f++)
        lap_fill_apply(fixture, f, lap_program_memory(a->program, &f->view));

    a->before = LAP_NEW(&graph->arena, void *, a->storages);
    for (size_t id = 0; a->before && id < a->storages; id++) {
        const lap_storage *storage = graph->storages.items[id];
        if (!storage->is_input) continue;
        a->before[id] = lap_arena_text(&graph->arena, host[id], storage->bytes);
        if (!a->before[id]) return false;
    }
    return a->before != NULL;
}

static bool is_all_declined(const case_run *a) {
    return a->program->schedule.fallback_nodes == a->program->graph.nodes.count;
}

// The same case always gets the same data. Only the subject's matrices are split.
static lap_status run(lap_checker *checker, lap_runtime *runtime, size_t index, case_run *a,
                      lap_error *error) {
    lap_fixture fixture = {.settings = lap_case_get(index), .index = index, .constants = &checker->constants};
    lap_case_name name = lap_case_print(index);
    for (const char *c = name.text; *c; c++) fixture.seed = fixture.seed * 31 + (uint8_t)*c;
    fixture.settings.build(&fixture, &fixture.settings);
    bool built = fixture.graph.error.status == LAP_OK;
    if (built) add_guards(&fixture);
    a->special = fixture.settings.flags & LAP_CASE_SPECIAL;
    a->least = fixture.least;
    bool split = built && runtime == &checker->subject && fixture.settings.flags & LAP_CASE_SPLIT;
    lap_status status = compile(runtime, &fixture, split, a, error);
    if (status == LAP_OK && !is_all_declined(a))
        status = fill(&fixture, a) ? lap_program_run(a->program, error) : LAP_NO_MEMORY(error);
    free(fixture.fills.items);
    return status;
}

// Unlike fmax, keeps a NaN.
static double worse(double a, double b) {
    return isnan(a) || a > b ? a : b;
}

// Two right results can round to neighbouring f16, and Vulkan lets a device round either way.
static double difference(lap_type type, double actual, double expected) {
    double step = type == LAP_F16 ? fmax(fabs(expected) * 0x1p-10, 0x1p-24) : 0;
    return worse(fabs(actual - expected) - step, 0);
}

static lap_type written_type(const lap_graph *graph, const lap_storage *storage) {
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i].output.storage == storage) return graph->nodes.items[i].output.type;
    return LAP_F32;
}

// What the reference changed must be close. Everything else must keep its bits.
static void compare(const case_run *subject, const case_run *reference, const lap_storage *storage,
                    lap_case_result *result) {
    const char *before = reference->before[storage->id];
    const char *actual = subject->program->host[storage->id],
               *expected = reference->program->host[storage->id];
    lap_type type = written_type(&reference->program->graph, storage);
    size_t size = lap_types[type].block_bytes, results = 0;
    double errors = 0, squares = 0, worst = 0, largest = 0;
    if (!storage->is_output && memcmp(actual, before, storage->bytes) == 0) return;
    for (size_t at = 0; at < storage->bytes; at += size) {
        bool is_guard = at < GUARD_BYTES || at >= storage->bytes - GUARD_BYTES;
        if (!storage->is_output || is_guard || memcmp(expected + at, before + at, size) == 0) {
            result->overwritten += memcmp(actual + at, before + at, size) != 0;
            continue;
        }
        float got, wanted;
        lap_type_decode(type, actual + at, &got, 1);
        lap_type_decode(type, expected + at, &wanted, 1);
        results++;
        if (type == LAP_I32 || (reference->special && !isfinite(wanted))) {
            bool same = memcmp(actual + at, expected + at, size) == 0 || (isnan(got) && isnan(wanted));
            if (!same) result->error = result->worst = INFINITY;
            continue;
        }
        double off = worse(difference(type, got, wanted) - subject->slack * (double)storage->quant.scale, 0),
               magnitude = fabsf(wanted);
        if (reference->least) {
            off /= fmax(magnitude, reference->least);
            magnitude = 1;
        }
        errors += off * off;
        squares += magnitude * magnitude;
        worst = worse(worst, off);
        largest = worse(largest, magnitude);
    }
    if (storage->is_output && results == 0) result->error = NAN;
    if (errors == 0) return;
    result->error = worse(result->error, sqrt(errors / squares));
    result->worst = worse(result->worst, worst / largest);
}

// An exact case has activations that 8 bits hold without rounding.
static double tolerance_of(lap_precision precision, const lap_case *c) {
    bool is_integer = precision == LAP_PRECISION_INT8 || precision == LAP_PRECISION_INT16;
    if (precision == LAP_PRECISION_F32 || (is_integer && c->flags & LAP_CASE_EXACT)) return F32_TOLERANCE;
    return lap_precision_tolerance(precision);
}

static bool note_kernel(lap_checker *checker, const char *kernel, lap_case_result *result) {
    for (size_t i = 0; i < result->kernel_count; i++)
        if (strcmp(result->kernels[i], kernel) == 0) return true;
    if (result->kernel_count == LAP_MAX_CASE_KERNELS) return true;
    const char *copy = lap_arena_string(&checker->constants, kernel);
    if (copy) result->kernels[result->kernel_count++] = copy;
    return copy != NULL;
}

static lap_status judge(lap_checker *checker, size_t index, const case_run *subject,
                        const case_run *reference, lap_case_result *result, lap_error *error) {
    lap_case c = lap_case_get(index);
    for (size_t i = 0; i < subject->program->graph.nodes.count; i++) {
        const lap_placement *placement = &subject->program->schedule.placements[i];
        if (placement->refusal) continue;
        if (!note_kernel(checker, placement->kernel, result)) return LAP_NO_MEMORY(error);
        result->tolerance = fmax(result->tolerance, tolerance_of(placement->precision, &c));
    }
    for (size_t id = 0; id < reference->storages; id++)
        if (reference->before[id])
            compare(subject, reference, reference->program->graph.storages.items[id], result);
    result->passed = result->overwritten == 0 && result->error <= result->tolerance &&
                     result->worst <= LAP_WORST_ELEMENT_FACTOR * result->tolerance;
    return LAP_OK;
}

static void note_refusal(const lap_program *program, lap_case_result *result) {
    for (size_t i = 0; i < program->graph.nodes.count && !result->declined; i++) {
        const char *refusal = program->schedule.placements[i].refusal;
        if (!refusal) continue;
        snprintf(result->reason, sizeof result->reason, "%s: %s",
                 lap_node_op_name(&program->graph.nodes.items[i]), refusal);
        result->declined = true;
        result->passed = false;
    }
}

lap_status lap_check_case(lap_checker *checker, size_t index, lap_case_result *result, lap_error *error) {
    case_run subject = {0}, reference = {0};
    *result = (lap_case_result){0};
    lap_status status = run(checker, &checker->subject, index, &subject, error);
    bool ran = status == LAP_OK && !is_all_declined(&subject);
    if (ran) status = run(checker, &checker->reference, index, &reference, error);
    if (ran && status == LAP_OK) status = judge(checker, index, &subject, &reference, result, error);
    if (status == LAP_OK && (result->passed || !ran)) note_refusal(subject.program, result);
    lap_program_free(subject.program);
    lap_program_free(reference.program);
    return status;
}
