// Shares the work of a primitive among the threads.
#ifndef LAP_BACKEND_CPU_SHARE_H
#define LAP_BACKEND_CPU_SHARE_H

#include "backend/cpu/kernel.h"
#include "backend/cpu/line.h"

typedef void lap_range_task(const void *job, size_t first, size_t end, int thread);

// Does items 0 to count - 1, each of about `cost` simple operations. Little work stays on the calling thread.
void lap_cpu_share(const lap_cpu_call *call, lap_range_task *task, const void *job, size_t count,
                   size_t cost);

// Has `task` compute all of a map, in runs of elements.
void lap_cpu_each_run(const lap_cpu_call *call, lap_line_task *task, size_t cost);
// Likewise for each of a node's lines along its last axis. Both take the cost of an element.
void lap_cpu_each_line(const lap_cpu_call *call, lap_line_task *task, size_t cost);

#endif
