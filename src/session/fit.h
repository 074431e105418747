// Plans memory before any is allocated: how much a graph needs, how much there is, and which layers go where.
#ifndef LAP_SESSION_FIT_H
#define LAP_SESSION_FIT_H

#include "session/policy.h"

// The bytes that may be used. Each leaves a margin for the driver, the tokenizer and the caller.
typedef struct lap_memory_budget {
    uint64_t device;      // of a GPU's own heap; UINT64_MAX for the CPU
    uint64_t device_free; // what the driver says is free of it, apart from weights that are loaded
    uint64_t machine;     // RAM, of which a GPU that is not discrete takes its share
    uint64_t
        machine_free; // the RAM that can be had without evicting anything, and the weights that are loaded
} lap_memory_budget;

// A language model's context length, and the bytes that each token less would save. Zero for other programs.
typedef struct lap_context_cost {
    int32_t length;
    uint64_t token_bytes;
} lap_context_cost;

typedef struct lap_fit {
    lap_memory_budget budget;
    lap_context_cost cost;
    lap_footprint whole;       // on the device, before any layer has left it
    lap_footprint device, cpu; // as it is placed; `cpu` is for the nodes that a GPU leaves
    lap_footprint accelerator;
    uint64_t accelerator_bytes, device_bytes, cpu_bytes, machine_bytes; // resident
    bool on_device;               // the device's part is within its budget
    size_t layers, device_layers; // both 0 unless only some layers are offloaded
} lap_fit;

// Compiles the graph, and measures it as the runtime places it now.
lap_status lap_fit_measure(lap_runtime *runtime, lap_graph *graph, lap_schedule *schedule, lap_fit *fit,
                           lap_error *error);

// Compiles the largest graph of a model, and sets the runtime's offload boundary so that as few layers as
// possible stay on the CPU.
lap_status lap_fit_graph(lap_runtime *runtime, lap_graph *graph, lap_fit *fit, lap_error *error);

// Calls lap_fit_graph on a model whose default sizes are halved `level` times.
typedef lap_status lap_fit_attempt(void *user, int level, lap_fit *fit, lap_error *error);

// Finds the best level for the memory. That one is attempted last.
lap_status lap_fit_search(lap_fit_attempt *attempt, void *user, lap_fit *fit, lap_error *error);

// Notes any layers that stay on the CPU, or fails with the bytes needed, the bytes available and what would
// fit.
lap_status lap_fit_accept(lap_device_policy *policy, lap_runtime *runtime, const lap_fit *fit,
                          lap_error *error);

#endif
