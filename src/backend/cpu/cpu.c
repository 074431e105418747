#include "backend/cpu/cpu.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/kernel.h"
#include "backend/cpu/pack/pages.h"
#include "backend/cpu/pack/weights.h"
#include "backend/cpu/processor.h"
#include "backend/work.h"
#include "base/arith.h"
#include "os/cores.h"

// Operations a byte from which a partition is bound by arithmetic: about 10 tokens of Q4_0, or 32 of f16.
#define COMPUTE_BOUND 32

typedef struct cpu_state {
    size_t slot;
    lap_pages pages;
} cpu_state;

typedef struct cpu_backend {
    lap_backend base;
    lap_processor processor;
    lap_cpu_isa *isa;    // NULL for the reference kernels
    lap_cpu_isa f16_isa; // for the kernels that need LAP_CPU_F16_PRODUCTS
    lap_thread_counts threads;
    lap_pool *pool, *smaller_pool; // the second is for memory-bound partitions, if they take fewer threads
    lap_pages arena, scratch;      // shared by all partitions
    lap_cpu_weights weights;
    LAP_LIST(cpu_state) states;
} cpu_backend;

typedef struct cpu_executable {
    lap_executable base;
    lap_pool *pool;
    LAP_LIST(const lap_storage *) temporaries;
    LAP_LIST(void *) memory; // by storage id
    size_t call_count;
    lap_cpu_call calls[]; // one for each fusion group
} cpu_executable;

// The first that takes a fusion group runs it.
static const lap_cpu_kernel *const tuned_kernels[LAP_OP_COUNT][8] = {
    [LAP_OP_MAP] = {&lap_cpu_map},
    [LAP_OP_REDUCE] = {&lap_cpu_integer_pool, &lap_cpu_reduce},
    [LAP_OP_SOFTMAX] = {&lap_cpu_softmax},
    [LAP_OP_GATHER] = {&lap_cpu_gather},
    [LAP_OP_MATMUL] = {&lap_cpu_matmul_f16, &lap_cpu_matmul},
    [LAP_OP_CONVOLUTION] = {&lap_cpu_integer_depthwise, &lap_cpu_integer_convolution, &lap_cpu_expansion_f16,
                            &lap_cpu_expansion, &lap_cpu_depthwise, &lap_cpu_winograd,
                            &lap_cpu_convolution_f16, &lap_cpu_convolution},
    [LAP_OP_POOL] = {&lap_cpu_integer_pool, &lap_cpu_pool},
    [LAP_OP_EMBEDDING] = {&lap_cpu_embedding},
    [LAP_OP_RMS_NORM] = {&lap_cpu_rms_norm},
    [LAP_OP_LINEAR] = {&lap_cpu_integer_linear, &lap_cpu_linear_sme, &lap_cpu_linear_int8,
                       &lap_cpu_linear_int16, &lap_cpu_linear_f16, &lap_cpu_linear_blocked,
                       &lap_cpu_linear_f32},
    [LAP_OP_GATED] = {&lap_cpu_gated},
    [LAP_OP_ATTENTION] = {&lap_cpu_attention_f16, &lap_cpu_attention},
};

static const lap_cpu_kernel *first_taker(const lap_cpu_isa *isa, const lap_group *group) {
    lap_op op = group->main->op;
    bool is_tuned = isa && !lap_node_is_wide(group->main);
    // In f16, a quantized layer's results would land on other codes than the program's own.
    unsigned barred = group->main->inputs[0].storage->quant.scale ? LAP_CPU_F16_PRODUCTS : 0;
    for (size_t i = 0; is_tuned && i < LAP_COUNT(tuned_kernels[op]); i++) {
        const lap_cpu_kernel *kernel = tuned_kernels[op][i];
        if (kernel && !(kernel->needs & (~isa->features | barred)) &&
            lap_precision_suits(kernel->precision, group) && (!kernel->takes || kernel->takes(isa, group)))
            return kernel;
    }
    return &lap_cpu_reference[op];
}

// The main node picks the kernel, and that must compute the rest. None fuses norms, RoPE or cache writes: for
// one token they run on the calling thread, with no barrier to save.
static const lap_cpu_kernel *choose_kernel(const cpu_backend *cpu, const lap_group *group) {
    const lap_cpu_kernel *kernel = first_taker(cpu->isa, group);
    if (!lap_fusions_cover(kernel->fusions, group)) return NULL;
    const lap_node *up = lap_group_epilogue(group, LAP_OP_LINEAR);
    return !up || kernel == first_taker(cpu->isa, &(lap_group){.main = up}) ? kernel : NULL;
}

static const char *refuses(const lap_backend *backend, const lap_node *node) {
    (void)backend, (void)node;
    return NULL;
}

static lap_kernel_info find_kernel(const lap_backend *backend, const lap_group *group) {
    const cpu_backend *cpu = (const cpu_backend *)backend;
    const lap_cpu_kernel *kernel = choose_kernel(cpu, group);
    if (!kernel) return (lap_kernel_info){0};
    return (lap_kernel_info){kernel->name, kernel->precision, kernel->needs,
                             kernel->takes_codes ? cpu->isa->integers->int8->codes : LAP_NO_CODES};
}

static size_t matrix_bytes(const lap_backend *backend, const lap_tensor *matrix) {
    const lap_cpu_isa *isa = ((const cpu_backend *)backend)->isa;
    return isa && lap_type_is_quantized(matrix->type) ? lap_panels_bytes(matrix, isa->lanes)
                                                      : lap_tensor_bytes(matrix);
}

static bool is_loaded(const lap_backend *backend, const lap_node *node, int input) {
    const cpu_backend *cpu = (const cpu_backend *)backend;
    return cpu->isa && node->op == LAP_OP_LINEAR &&
           lap_cpu_weights_exist(&cpu->weights, &node->inputs[input].storage->constant);
}

static lap_status find_state(cpu_backend *cpu, const lap_storage *storage, void **memory, lap_error *error) {
    size_t i = 0;
    while (i < cpu->states.count && cpu->states.items[i].slot != storage->slot) i++;
    if (i == cpu->states.count && !LAP_PUSH(&cpu->states, (cpu_state){.slot = storage->slot}))
        return LAP_NO_MEMORY(error);
    lap_pages *pages = &cpu->states.items[i].pages;
    if (pages->data && pages->bytes != storage->bytes)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "state %zu has two different sizes", storage->slot);
    if (!pages->data) {
        LAP_TRY(lap_pages_reserve(pages, storage->bytes, LAP_PAGES_SMALL, error));
        lap_state_first_contents(storage, pages->data);
    }
    *memory = pages->data;
    return LAP_OK;
}

// Constants and state stay where they are. Temporaries get their addresses at each run.
static lap_status bind_storage(cpu_backend *cpu, cpu_executable *executable, const lap_storage *storage,
                               lap_error *error) {
    while (executable->memory.count <= storage->id)
        if (!LAP_PUSH(&executable->memory, NULL)) return LAP_NO_MEMORY(error);
    void **memory = &executable->memory.items[storage->id];
    if (storage->kind == LAP_STATE) return find_state(cpu, storage, memory, error);
    if (storage->kind == LAP_CONSTANT)
        *memory = (void *)lap_cpu_weights_data(&cpu->weights, &storage->constant);
    else if (!LAP_PUSH(&executable->temporaries, storage))
        return LAP_NO_MEMORY(error);
    return LAP_OK;
}

static lap_status prepare_group(cpu_backend *cpu, cpu_executable *executable, size_t index,
                                lap_error *error) {
    const lap_group *group = &executable->base.partition->groups[index];
    const lap_value *inputs[LAP_MAX_GROUP_INPUTS];
    size_t count = lap_group_inputs(group, inputs);
    for (size_t i = 0; i < count; i++) LAP_TRY(bind_storage(cpu, executable, inputs[i]->storage, error));
    LAP_TRY(bind_storage(cpu, executable, lap_group_output(group)->storage, error));

    lap_cpu_call *call = &executable->calls[index];
    *call = (lap_cpu_call){.kernel = first_taker(cpu->isa, group),
                           .group = group,
                           .node = group->main,
                           .isa = cpu->isa,
                           .pool = executable->pool,
                           .shared = cpu->weights.shared,
                           .memory = executable->memory.items};
    if (call->kernel->needs & LAP_CPU_F16_PRODUCTS) call->isa = &cpu->f16_isa;
    const lap_node *const *nodes = lap_group_nodes(group);
    for (size_t i = 0; nodes[i]; i++) call->panels[i] = lap_cpu_weights_find(&cpu->weights, nodes[i]);
    if (call->kernel->prepare) LAP_TRY(call->kernel->prepare(call, error));
    size_t scratch =
        call->kernel->scratch_bytes ? call->kernel->scratch_bytes(group, lap_pool_threads(call->pool)) : 0;
    return lap_pages_reserve(&cpu->scratch, scratch, LAP_PAGES_SMALL, error);
}

static void release(lap_backend *backend, lap_executable *base) {
    (void)backend;
    cpu_executable *executable = (cpu_executable *)base;
    if (!executable) return;
    for (size_t i = 0; i < executable->call_count; i++) lap_filters_release(&executable->calls[i]);
    free(executable->temporaries.items);
    free(executable->memory.items);
    free(executable);
}

static lap_status find_pool(cpu_backend *cpu, bool is_compute_bound, lap_pool **pool, lap_error *error) {
    int threads = is_compute_bound ? cpu->threads.compute_bound : cpu->threads.memory_bound;
    lap_pool **own = threads < cpu->threads.compute_bound ? &cpu->smaller_pool : &cpu->pool;
    if (!*own) LAP_TRY(lap_pool_create(threads, own, error));
    *pool = *own;
    return LAP_OK;
}

static lap_status prepare(lap_backend *backend, const lap_partition *partition, lap_executable **result,
                          lap_error *error) {
    cpu_backend *cpu = (cpu_backend *)backend;
    lap_pool *pool;
    LAP_TRY(find_pool(cpu, lap_operations_per_byte(partition) >= COMPUTE_BOUND, &pool, error));
    LAP_TRY(lap_pages_reserve(&cpu->arena, partition->arena_bytes, LAP_PAGES_HUGE, error));
    if (cpu->isa) LAP_TRY(lap_cpu_weights_add(&cpu->weights, partition, pool, error));
    cpu_executable *executable =
        calloc(1, sizeof *executable + partition->group_count * sizeof(lap_cpu_call));
    if (!executable) return LAP_NO_MEMORY(error);
    executable->base = (lap_executable){.partition = partition, .dispatches = partition->group_count};
    executable->pool = pool;
    executable->call_count = partition->group_count;
    lap_status status = LAP_OK;
    for (size_t i = 0; i < partition->group_count && status == LAP_OK; i++)
        status = prepare_group(cpu, executable, i, error);
    if (status == LAP_OK)
        *result = &executable->base;
    else
        release(backend, &executable->base);
    return status;
}

// Imports and exports need no copy: whatever has host memory is worked on there.
static void place_temporaries(const cpu_backend *cpu, cpu_executable *executable, void *const *host) {
    const lap_partition *partition = executable->base.partition;
    void **memory = executable->memory.items;
    for (size_t i = 0; i < executable->temporaries.count; i++) {
        size_t id = executable->temporaries.items[i]->id;
        memory[id] = host[id] ? host[id] : (char *)cpu->arena.data + partition->offsets[id];
    }
}

static lap_status run(lap_backend *backend, lap_executable *base, void *const *host, lap_error *error) {
    cpu_backend *cpu = (cpu_backend *)backend;
    cpu_executable *executable = (cpu_executable *)base;
    bool observed = lap_is_observed(base->partition);
    place_temporaries(cpu, executable, host);
    for (size_t i = 0; i < base->partition->group_count; i++) {
        lap_cpu_call *call = &executable->calls[i];
        LAP_TRY(lap_go_on(&backend->cancel, error));
        call->memory = executable->memory.items;
        call->scratch = cpu->scratch.data;
        lap_event event = {.kernel = call->kernel->name, .start = observed ? lap_seconds() : 0};
        call->kernel->run(call);
        if (!observed) continue;
        event.seconds = lap_seconds() - event.start;
        lap_report(base, call->group, 1, event);
    }
    return LAP_OK;
}

static lap_status transfer(lap_backend *backend, lap_extent extent, void *host, lap_direction direction,
                           lap_error *error) {
    cpu_backend *cpu = (cpu_backend *)backend;
    void *whole = cpu->arena.data;
    if (extent.state) LAP_TRY(find_state(cpu, extent.state, &whole, error));
    char *own = (char *)whole + extent.offset;
    memcpy(direction == LAP_TO_HOST ? host : own, direction == LAP_TO_HOST ? own : host, extent.bytes);
    return LAP_OK;
}

static lap_status measure(lap_backend *backend, lap_ceilings *ceilings, lap_error *error) {
    cpu_backend *cpu = (cpu_backend *)backend;
    lap_pool *pool;
    LAP_TRY(find_pool(cpu, true, &pool, error));
    return lap_cpu_measure(cpu->isa ? cpu->isa : &lap_isa_portable, pool, ceilings, error);
}

static void close_backend(lap_backend *backend) {
    cpu_backend *cpu = (cpu_backend *)backend;
    lap_pool_free(cpu->pool);
    lap_pool_free(cpu->smaller_pool);
    for (size_t i = 0; i < cpu->states.count; i++) lap_pages_free(&cpu->states.items[i].pages);
    free(cpu->states.items);
    lap_cpu_weights_close(&cpu->weights);
    lap_pages_free(&cpu->arena);
    lap_pages_free(&cpu->scratch);
    free(cpu);
}

lap_status lap_cpu_open_shared(lap_resource *owner, const char *kernels, int threads, lap_backend **backend,
                               lap_error *error) {
    static const lap_backend_methods methods = {.refuses = refuses,
                                                .kernel = find_kernel,
                                                .matrix_bytes = matrix_bytes,
                                                .is_loaded = is_loaded,
                                                .prepare = prepare,
                                                .run = run,
                                                .transfer = transfer,
                                                .measure = measure,
                                                .release = release,
                                                .close = close_backend};
    cpu_backend *cpu = calloc(1, sizeof *cpu);
    if (!cpu) return LAP_NO_MEMORY(error);
    lap_processor *processor = &cpu->processor;
    lap_processor_detect(processor);
    cpu->threads = lap_choose_threads(threads);
    lap_device_info device = {.id = "cpu",
                              .name = processor->name,
                              .kind = "cpu",
                              .driver = "built in",
                              .kernel_sets = processor->sets,
                              .memory_bytes = processor->memory_bytes,
                              .threads = (uint32_t)cpu->threads.compute_bound,
                              .decode_threads = (uint32_t)cpu->threads.memory_bound,
                              .threads_reason = cpu->threads.reason};
    size_t set;
    lap_status status = lap_find_kernel_set(&device, kernels, &set, error);
    if (status != LAP_OK) {
        free(cpu);
        return status;
    }
    cpu->base = (lap_backend){.methods = &methods,
                              .device = device,
                              .kernels = processor->sets[set],
                              .max_binding_bytes = SIZE_MAX,
                              .is_cpu = true,
                              .is_reference = set == 0};
    cpu->isa = processor->isas[set].integers ? &processor->isas[set] : NULL;
    if (!lap_cpu_weights_open(owner, cpu->isa ? cpu->isa->lanes : 0, &cpu->weights)) {
        free(cpu);
        return LAP_NO_MEMORY(error);
    }
    *backend = &cpu->base;
    return LAP_OK;
}

lap_status lap_cpu_open(const char *kernels, int threads, lap_backend **backend, lap_error *error) {
    return lap_cpu_open_shared(NULL, kernels, threads, backend, error);
}

void lap_cpu_allow_f16(lap_backend *backend) {
    cpu_backend *cpu = (cpu_backend *)backend;
    if (!cpu->isa || !(cpu->isa->features & LAP_CPU_FP16)) return;
    backend->multiplies_f16 = true;
    cpu->isa->features |= LAP_CPU_F16_PRODUCTS;
    cpu->f16_isa = *cpu->isa;
    cpu->f16_isa.gemm = cpu->isa->f16->gemm;
}

lap_status lap_cpu_evaluate(const lap_node *node, void *const *memory, lap_pool *pool, lap_error *error) {
    const lap_cpu_kernel *kernel = &lap_cpu_reference[node->op];
    lap_group group = {.main = node};
    lap_cpu_call call = {.kernel = kernel, .group = &group, .node = node, .pool = pool, .memory = memory};
    call.scratch =
        malloc(1 + (kernel->scratch_bytes ? kernel->scratch_bytes(&group, lap_pool_threads(pool)) : 0));
    if (!call.scratch) return LAP_NO_MEMORY(error);
    kernel->run(&call);
    free(call.scratch);
    return LAP_OK;
}
