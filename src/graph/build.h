// Builds graphs, checking each operator's shapes and types.
//
// The first failure stays in graph->error, and later calls do nothing, so that model code reads like the
// mathematics and is checked once, when the graph is compiled.
#ifndef LAP_GRAPH_BUILD_H
#define LAP_GRAPH_BUILD_H

#include "graph/graph.h"

lap_value lap_input(lap_graph *graph, lap_type type, lap_shape shape);
lap_value lap_constant(lap_graph *graph, const lap_tensor *tensor);
lap_value lap_state(lap_graph *graph, size_t slot, lap_type type, lap_shape shape);
// Lets the caller read the storage of `x`, a temporary, after a run.
void lap_output(lap_graph *graph, lap_value x);

// Names the nodes that follow.
void lap_scope(lap_graph *graph, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Views, which copy nothing.
lap_value lap_reshape(lap_graph *graph, lap_value x, lap_shape shape); // `x` must be contiguous
lap_value lap_slice(lap_graph *graph, lap_value x, int axis, int64_t first, int64_t count);
lap_value lap_transpose(lap_graph *graph, lap_value x, int axis_a, int axis_b);

// Operators; lap_op says what each computes.
lap_value lap_binary_op(lap_graph *graph, lap_binary binary, lap_value a, lap_value b); // broadcasts
lap_value lap_argmax(lap_graph *graph, lap_value x);
lap_value lap_embedding(lap_graph *graph, lap_value matrix, lap_value ids);
lap_value lap_rms_norm(lap_graph *graph, lap_value x, lap_value weight, float epsilon);
lap_value lap_linear(lap_graph *graph, lap_value x, lap_value matrix);
lap_value lap_gated(lap_graph *graph, lap_value gate, lap_value up);
lap_value lap_rope(lap_graph *graph, lap_value x, lap_value table, lap_value position, lap_rope_pairs pairs);
void lap_cache_write(lap_graph *graph, lap_value cache, lap_value x, lap_value position);
lap_value lap_attention(lap_graph *graph, lap_value query, lap_value keys, lap_value values,
                        lap_value position, float scale);

#endif
