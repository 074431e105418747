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
    size_t partition;     // counted from 0
    const size_t *inputs; // the nodes whose results it reads or adds to
    size_t input_count;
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
    uint64_t cpu_bytes;       // resident on the CPU, for the nodes that are left to it
    size_t layers;            // where a model is too large for the GPU; otherwise both are 0
    size_t device_layers;     // those of them that stay on it
    const char *const *notes; // as in lap_context_info
    uint64_t gpu_bytes;       // resident on a GPU, for the nodes that an NPU or a plug-in leaves to it
} lap_plan_info;

typedef struct lap_kernel_statistic {
    const char *name; // the driver's own
    double value;
} lap_kernel_statistic;

// What the driver made of one shader. Statistics and code are missing if it does not tell.
typedef struct lap_kernel_report {
    const char *name;
    const char *variant; // the operator, and its matrix's type and shape
    double compile_seconds;
    const lap_kernel_statistic *statistics;
    size_t statistic_count;
    const char *code; // with LAP_INSPECT_CODE
} lap_kernel_report;

// Fails with LAP_ERROR_MEMORY where a context would not fit. With `limits`, and unless it inspects, it plans
// for that device alone, and needs no GPU.
LAP_API lap_status lap_plan_create(const lap_model *model, const lap_context_options *options,
                                   lap_plan **plan, lap_error *error);
// A plan of no model, for inspecting one variant of each shader that the device would use.
LAP_API lap_status lap_plan_create_for_kernels(const lap_context_options *options, lap_plan **plan,
                                               lap_error *error);
LAP_API void lap_plan_free(lap_plan *plan);

LAP_API const lap_plan_info *lap_plan_describe(const lap_plan *plan);

// NULL past the last node.
LAP_API const lap_plan_node *lap_plan_get(const lap_plan *plan, size_t index);

// NULL past the last, and unless the options asked to inspect.
LAP_API const lap_kernel_report *lap_plan_kernel(const lap_plan *plan, size_t index);

#endif
