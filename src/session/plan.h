// A plan: what a session would do with a source's sample requests. It goes the same way as a session that
// runs, so that it tells the truth, but stops after compiling.
#ifndef LAP_SESSION_PLAN_H
#define LAP_SESSION_PLAN_H

#include "lapilli/plan.h"
#include "session/source.h"

// The plan lists the nodes of the first sample, and its sizes cover them all.
lap_status lap_plan_source(const lap_graph_source *source, const lap_context_options *options,
                           lap_plan **plan, lap_error *error);

#endif
