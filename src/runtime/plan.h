// Builds a lap_plan from graphs.
#ifndef LAP_RUNTIME_PLAN_H
#define LAP_RUNTIME_PLAN_H

#include "lapilli/plan.h"
#include "runtime/fit.h"

// Starts a runtime from the choice, adds the plan's graphs with lap_plan_cover, and calls lap_plan_end.
typedef lap_status lap_plan_filler(lap_plan *plan, const void *subject, lap_choice *choice, lap_error *error);

lap_status lap_plan_build(lap_plan_filler *fill, const void *subject, const lap_context_options *options,
                          lap_plan **plan, lap_error *error);

// Compiles the graph, which it takes over, and raises the plan's sizes to cover it. The plan lists the nodes
// of its first graph. A `sample` is only inspected, for the shaders that the plan has not met yet.
lap_status lap_plan_cover(lap_plan *plan, lap_runtime *runtime, lap_graph *graph, bool sample,
                          lap_error *error);

// Takes over the runtime, also after a failure, and notes how the graphs were fitted to it.
void lap_plan_end(lap_plan *plan, lap_runtime *runtime, const lap_fit *fit, int32_t context_length);

#endif
