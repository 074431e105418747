#include "backend/cpu/cpu.h"

#include <stdlib.h>
#include <unistd.h>

#include "backend/cpu/kernel.h"
#include "backend/cpu/pages.h"
#include "base/arith.h"

typedef struct cpu_state {
    size_t slot;
    lap_pages pages;
} cpu_state;

typedef struct cpu_backend {
    lap_backend base;
    int threads;
    lap_pool *pool;
    lap_pages arena, scratch; // shared by all partitions
    LAP_LIST(cpu_state) states;
} cpu_backend;

typedef struct cpu_executable {
    lap_executable base;
    LAP_LIST(const lap_storage *) temporaries;
    LAP_LIST(void *) memory; // by storage id
} cpu_executable;

static const lap_cpu_kernel *choose_kernel(const lap_step *step) {
    for (int role = 0; role < LAP_ROLE_COUNT; role++)
        if (role != LAP_ROLE_MAIN && step->node[role]) return NULL;
    return &lap_cpu_reference[step->node[LAP_ROLE_MAIN]->op];
}

static const char *refuses(const lap_backend *backend, const lap_node *node) {
    (void)backend, (void)node;
    return NULL;
}

static const char *kernel_name(const lap_backend *backend, const lap_step *step) {
    (void)backend;
    const lap_cpu_kernel *kernel = choose_kernel(step);
    return kernel ? kernel->name : NULL;
}

static size_t matrix_bytes(const lap_backend *backend, const lap_tensor *matrix) {
    (void)backend;
    return lap_tensor_bytes(matrix);
}

static lap_status find_state(cpu_backend *cpu, const lap_storage *storage, void **memory, lap_error *error) {
    size_t i = 0;
    while (i < cpu->states.count && cpu->states.items[i].slot != storage->slot) i++;
    if (i == cpu->states.count && !LAP_PUSH(&cpu->states, (cpu_state){.slot = storage->slot}))
        return LAP_NO_MEMORY(error);
    lap_pages *pages = &cpu->states.items[i].pages;
    if (pages->data && pages->bytes != storage->bytes)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "state %zu has two different sizes", storage->slot);
    LAP_TRY(lap_pages_reserve(pages, storage->bytes, error));
    *memory = pages->data;
    return LAP_OK;
}

// Constants and state stay where they are. Temporaries get their addresses at each run.
static lap_status bind(cpu_backend *cpu, cpu_executable *executable, const lap_storage *storage,
                       lap_error *error) {
    while (executable->memory.count <= storage->id)
        if (!LAP_PUSH(&executable->memory, NULL)) return LAP_NO_MEMORY(error);
    void **memory = &executable->memory.items[storage->id];
    if (storage->kind == LAP_STATE) return find_state(cpu, storage, memory, error);
    if (storage->kind == LAP_CONSTANT)
        *memory = (void *)storage->constant.data;
    else if (!LAP_PUSH(&executable->temporaries, storage))
        return LAP_NO_MEMORY(error);
    return LAP_OK;
}

static lap_status prepare_step(cpu_backend *cpu, cpu_executable *executable, const lap_step *step,
                               lap_error *error) {
    const lap_value *inputs[LAP_MAX_STEP_INPUTS];
    size_t count = lap_step_inputs(step, inputs);
    for (size_t i = 0; i < count; i++) LAP_TRY(bind(cpu, executable, inputs[i]->storage, error));
    LAP_TRY(bind(cpu, executable, lap_step_output(step)->storage, error));
    const lap_cpu_kernel *kernel = choose_kernel(step);
    if (!kernel->scratch_bytes) return LAP_OK;
    return lap_pages_reserve(&cpu->scratch, kernel->scratch_bytes(step, lap_pool_threads(cpu->pool)), error);
}

static void release(lap_backend *backend, lap_executable *base) {
    (void)backend;
    cpu_executable *executable = (cpu_executable *)base;
    if (!executable) return;
    free(executable->temporaries.items);
    free(executable->memory.items);
    free(executable);
}

static lap_status prepare(lap_backend *backend, const lap_partition *partition, lap_executable **result,
                          lap_error *error) {
    cpu_backend *cpu = (cpu_backend *)backend;
    if (!cpu->pool) LAP_TRY(lap_pool_create(cpu->threads, &cpu->pool, error));
    LAP_TRY(lap_pages_reserve(&cpu->arena, partition->arena_bytes, error));
    cpu_executable *executable = calloc(1, sizeof *executable);
    if (!executable) return LAP_NO_MEMORY(error);
    executable->base = (lap_executable){partition, partition->step_count};
    lap_status status = LAP_OK;
    for (size_t i = 0; i < partition->step_count && status == LAP_OK; i++)
        status = prepare_step(cpu, executable, &partition->steps[i], error);
    if (status == LAP_OK)
        *result = &executable->base;
    else
        release(backend, &executable->base);
    return status;
}

// Imports and exports need no copy: kernels work on the host's memory.
static void place_temporaries(const cpu_backend *cpu, cpu_executable *executable, void *const *host) {
    const lap_partition *partition = executable->base.partition;
    void **memory = executable->memory.items;
    for (size_t i = 0; i < executable->temporaries.count; i++) {
        size_t id = executable->temporaries.items[i]->id;
        memory[id] = host[id] ? host[id] : (char *)cpu->arena.data + partition->offsets[id];
    }
}

static lap_status run(lap_backend *backend, lap_executable *base, void *const *host, lap_error *error) {
    (void)error;
    cpu_backend *cpu = (cpu_backend *)backend;
    cpu_executable *executable = (cpu_executable *)base;
    place_temporaries(cpu, executable, host);
    for (size_t i = 0; i < base->partition->step_count; i++) {
        const lap_step *step = &base->partition->steps[i];
        lap_cpu_call call = {step, step->node[LAP_ROLE_MAIN], executable->memory.items, cpu->pool,
                             cpu->scratch.data};
        choose_kernel(step)->run(&call);
    }
    return LAP_OK;
}

static void close_backend(lap_backend *backend) {
    cpu_backend *cpu = (cpu_backend *)backend;
    lap_pool_free(cpu->pool);
    for (size_t i = 0; i < cpu->states.count; i++) lap_pages_free(&cpu->states.items[i].pages);
    free(cpu->states.items);
    lap_pages_free(&cpu->arena);
    lap_pages_free(&cpu->scratch);
    free(cpu);
}

lap_status lap_cpu_open(const char *kernels, int threads, lap_backend **backend, lap_error *error) {
    static const lap_backend_methods methods = {refuses, kernel_name, matrix_bytes, prepare,
                                                run,     release,     close_backend};
    static const char *const sets[] = {LAP_REFERENCE_KERNELS, NULL};
    lap_device_info device = {.id = "cpu", .name = "CPU", .kind = "cpu", .driver = "", .kernel_sets = sets};
    device.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    size_t set;
    LAP_TRY(lap_find_kernel_set(&device, kernels, &set, error));
    cpu_backend *cpu = calloc(1, sizeof *cpu);
    if (!cpu) return LAP_NO_MEMORY(error);
    cpu->base = (lap_backend){&methods, device, sets[set], SIZE_MAX};
    cpu->threads = threads;
    *backend = &cpu->base;
    return LAP_OK;
}
