// Builds a lap_plan from graphs.
#ifndef LAP_RUNTIME_PLAN_H
#define LAP_RUNTIME_PLAN_H

#include "lapilli/plan.h"
#include "runtime/runtime.h"

// Adds the plan's graphs with lap_plan_cover, and hands it their runtime with lap_plan_adopt.
typedef lap_status lap_plan_filler(lap_plan *plan, const void *subject, const lap_context_options *options,
                                   lap_error *error);

lap_status lap_plan_build(lap_plan_filler *fill, const void *subject, const lap_context_options *options,
                          lap_plan **plan, lap_error *error);

// Compiles the graph, which it takes over, and raises the plan's sizes to cover it. The plan lists the nodes
// of its first graph.
lap_status lap_plan_cover(lap_plan *plan, const lap_runtime *runtime, lap_graph *graph, lap_error *error);

// Takes over the runtime and leaves it zeroed, since the plan points at its devices' names.
void lap_plan_adopt(lap_plan *plan, lap_runtime *runtime, int32_t context_length);

#endif
