// Plans memory before any is allocated: how much a graph needs, how much there is, and which layers go where.
#ifndef LAP_RUNTIME_FIT_H
#define LAP_RUNTIME_FIT_H

#include "runtime/choice.h"

// Each is less a margin for the driver, the tokenizer and the caller.
typedef struct lap_room {
    uint64_t device;       // of a GPU's own heap; UINT64_MAX for the CPU
    uint64_t machine;      // RAM, of which a GPU that is not discrete takes its share
    uint64_t machine_free; // what of that can be had without pushing anything out
} lap_room;

lap_room lap_runtime_room(const lap_runtime *runtime);

typedef struct lap_fit {
    lap_room room;
    lap_footprint whole;       // on the device, before any layer has left it
    lap_footprint device, cpu; // as it is placed; `cpu` is for the nodes that a GPU leaves
    lap_footprint accelerator;
    uint64_t accelerator_bytes, device_bytes, cpu_bytes, machine_bytes; // resident
    bool on_device;                                                     // the device has room for its part
    size_t layers, device_layers;                                       // both 0 unless the graph is cut
} lap_fit;

// Compiles the graph, and measures it as the runtime places it now.
lap_status lap_fit_measure(lap_runtime *runtime, lap_graph *graph, lap_schedule *schedule, lap_fit *fit,
                           lap_error *error);

// Compiles the largest graph of a model, and has the runtime leave as few layers to the CPU as it must.
lap_status lap_fit_graph(lap_runtime *runtime, lap_graph *graph, lap_fit *fit, lap_error *error);

// What a language model could give up: `bytes` for each token of `length`. Zeroed for any other program.
typedef struct lap_slack {
    int32_t length;
    uint64_t bytes;
} lap_slack;

// Notes a cut, or fails with the bytes needed, the bytes available and what would fit.
lap_status lap_fit_accept(lap_choice *choice, lap_runtime *runtime, const lap_fit *fit, lap_slack slack,
                          lap_error *error);

#endif
