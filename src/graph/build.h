// Builds graphs, checking each operator's shapes and types.
//
// The first failure stays in graph->error, and later calls do nothing, so that model code reads like the
// mathematics and is checked once, when the graph is compiled.
#ifndef LAP_GRAPH_BUILD_H
#define LAP_GRAPH_BUILD_H

#include "graph/graph.h"

lap_value lap_input(lap_graph *graph, lap_type type, lap_shape shape);
lap_value lap_constant(lap_graph *graph, const lap_tensor *tensor);
lap_value lap_state(lap_graph *graph, size_t slot, lap_state_kind kind, lap_type type, lap_shape shape);
// Lets the caller read the storage of `x`, a temporary, after a run.
void lap_output(lap_graph *graph, lap_value x);

// Names the nodes that follow.
void lap_scope(lap_graph *graph, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Says that the nodes which have just made `result` are this composite, and gives `result` back.
lap_value lap_label(lap_value result, lap_composite composite);

// Memory for lap_copy_into and lap_scatter to fill.
lap_value lap_temporary(lap_graph *graph, lap_type type, lap_shape shape);
// The same, with its axes in memory in the order of those of `model`, which has the same rank.
lap_value lap_temporary_like(lap_graph *graph, lap_type type, lap_shape shape, const lap_value *model);

// Views, which copy nothing.
lap_value lap_slice(lap_graph *graph, lap_value x, int axis, int64_t first, int64_t count);
lap_value lap_slice_every(lap_graph *graph, lap_value x, int axis, int64_t first, int64_t count,
                          int64_t step);
lap_value lap_transpose(lap_graph *graph, lap_value x, int axis_a, int axis_b);
lap_value lap_permute(lap_graph *graph, lap_value x,
                      const int *axes); // axis i of the result is axes[i] of `x`
lap_value lap_expand(lap_graph *graph, lap_value x, lap_shape shape); // broadcasts, the last axes aligned
// Any strides that are not negative and stay within the storage; `offset` adds to that of `x`.
lap_value lap_restride(lap_graph *graph, lap_value x, lap_shape shape, const int64_t *strides,
                       int64_t offset);

// Views where the strides allow it, and otherwise copies.
lap_value lap_reshape(lap_graph *graph, lap_value x, lap_shape shape);
lap_value lap_contiguous(lap_graph *graph, lap_value x);

// False if the shapes do not broadcast.
bool lap_broadcast_shapes(const lap_shape *a, const lap_shape *b, lap_shape *result);

// Operators; lap_op says what each computes. Maps broadcast, and lay their result out like their largest
// input, so that a convolution's channels stay innermost. An i32 that meets an i64, in a map or on its
// way into a target, becomes one. Floats must agree.
lap_value lap_unary(lap_graph *graph, lap_function function, lap_value x);
lap_value lap_binary(lap_graph *graph, lap_function function, lap_value a, lap_value b);
lap_value lap_where(lap_graph *graph, lap_value condition, lap_value a, lap_value b);
lap_value lap_convert(lap_graph *graph, lap_value x, lap_type type); // `x` itself if it has the type
lap_value lap_affine(lap_graph *graph, lap_value x, float scale, float shift);
// Rounds to the nearest multiple of `scale`. A clamp before it gives the range of the codes.
lap_value lap_fake_quantize(lap_graph *graph, lap_value x, float scale);
lap_value lap_clamp(lap_graph *graph, lap_value x, float low, float high);
lap_value lap_copy(lap_graph *graph, lap_value x); // contiguous, in a temporary of its own
void lap_copy_into(lap_graph *graph, lap_value target, lap_value x);

// These take their lines along `axis`. A reduction keeps that axis, with size 1. An index has the rank of
// `x`, and their other axes broadcast.
lap_value lap_reduce(lap_graph *graph, lap_reduction reduction, lap_value x, int axis);
lap_value lap_scan(lap_graph *graph, lap_value x, int axis);
lap_value lap_softmax(lap_graph *graph, lap_value x, int axis, lap_softmax_kind kind);
lap_value lap_argsort(lap_graph *graph, lap_value x, int axis, bool descending);
lap_value lap_gather(lap_graph *graph, lap_value x, int axis, lap_value index);
void lap_scatter(lap_graph *graph, lap_value target, int axis, lap_value index, lap_value x, bool accumulate);

lap_value lap_matmul(lap_graph *graph, lap_value a, lap_value b); // the axes before the last two broadcast
// `sizes` are the result's D', H' and W'. Its channels are innermost in memory.
lap_value lap_convolve(lap_graph *graph, lap_value x, lap_value weight, lap_value bias,
                       lap_convolution settings, const int64_t sizes[LAP_SPATIAL_AXES]);
lap_value lap_pool_windows(lap_graph *graph, lap_reduction reduction, lap_value x, lap_window window,
                           const int64_t sizes[LAP_SPATIAL_AXES]);

lap_value lap_argmax(lap_graph *graph, lap_value x);
lap_value lap_embedding(lap_graph *graph, lap_value matrix, lap_value ids);
lap_value lap_rms_norm(lap_graph *graph, lap_value x, lap_value weight, float epsilon);
lap_value lap_linear(lap_graph *graph, lap_value x, lap_value matrix);
lap_value lap_gated(lap_graph *graph, lap_value gate, lap_value up, lap_gate_activation activation);

// graph/positions.h has the two forms of `positions`. This makes the input for the per-token form.
typedef struct lap_token_tables {
    lap_value positions, pages;
} lap_token_tables;
lap_token_tables lap_token_tables_input(lap_graph *graph, int64_t tokens, int64_t sequences, int64_t pages);

// Zeroed but for its positions, it is causal. lap_mask_mode says which fields a mode takes.
typedef struct lap_mask {
    lap_mask_mode mode;
    lap_value positions, pages, bias;
    int32_t sliding_window, page_size;
} lap_mask;

lap_value lap_rope(lap_graph *graph, lap_value x, lap_value table, lap_value positions, lap_rope_pairs pairs);
void lap_cache_write(lap_graph *graph, lap_value cache, lap_value x, lap_value positions);
// A ring cache needs a sliding window, and rows for that and for all the tokens after the first.
lap_value lap_attention(lap_graph *graph, lap_value query, lap_value keys, lap_value values, float scale,
                        lap_mask mask);

#endif
