// Where a model's nodes would run and what memory they would take, found without running them.
#ifndef LAPILLI_PLAN_H
#define LAPILLI_PLAN_H

#include "lapilli/context.h"

typedef struct lap_plan lap_plan;

typedef struct lap_plan_node {
    const char *op;
    const char *name;
    const char *device; // a device id
    const char *reason; // why it is there
    const char *kernel;
} lap_plan_node;

// Nodes and partitions are those of decoding one token greedily. Sizes also cover the largest prefill step.
typedef struct lap_plan_info {
    const lap_device_info *device;
    int32_t context_length;
    size_t nodes;
    size_t partitions;
    uint64_t device_bytes; // the sum of the next three
    uint64_t weight_bytes;
    uint64_t state_bytes;
    uint64_t activation_bytes;
    uint64_t largest_binding_bytes;
    uint64_t resident_bytes;  // device_bytes, less the embeddings that the CPU reads from their file
    uint64_t available_bytes; // what the device can spare now, less a margin
} lap_plan_info;

LAP_API lap_status lap_plan_create(const lap_model *model, const lap_context_options *options,
                                   lap_plan **plan, lap_error *error);
LAP_API void lap_plan_free(lap_plan *plan);

LAP_API const lap_plan_info *lap_plan_describe(const lap_plan *plan);

// NULL past the last node.
LAP_API const lap_plan_node *lap_plan_get(const lap_plan *plan, size_t index);

#endif
