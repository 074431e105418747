// Parallel-for loops, which share the work of a kernel among the threads.
#ifndef LAP_BACKEND_CPU_OPS_SHARE_H
#define LAP_BACKEND_CPU_OPS_SHARE_H

#include "backend/cpu/microkernels/line.h"
#include "backend/cpu/ops/kernel.h"
#include "tensor/element.h"

typedef void lap_range_task(const void *job, size_t first, size_t end, int thread);

// Does items 0 to count - 1, each of about `cost` simple operations. Little work stays on the calling thread.
void lap_cpu_share(const lap_cpu_call *call, lap_range_task *task, const void *job, size_t count,
                   size_t cost);

// A line of any type that graphs compute in.
typedef struct lap_typed_line {
    lap_type type;
    void *data;
    int64_t size, stride;
} lap_typed_line;

static inline lap_scalar lap_line_get(lap_typed_line line, int64_t index) {
    return lap_element_load(line.type, line.data, index * line.stride);
}

static inline void lap_line_set(lap_typed_line line, int64_t index, lap_scalar x) {
    lap_element_store(line.type, line.data, index * line.stride, x);
}

// Computes `y` from a line of each of the node's inputs. `scratch` is the thread's share of the kernel's.
typedef void lap_line_task(const lap_node *node, lap_typed_line y, const lap_typed_line *x, void *scratch);

// Has `task` compute all of a map, in runs of elements.
void lap_cpu_each_run(const lap_cpu_call *call, lap_line_task *task, size_t cost);
// Likewise for each of a node's lines along its last axis. Both take the cost of an element.
void lap_cpu_each_line(const lap_cpu_call *call, lap_line_task *task, size_t cost);

#endif
