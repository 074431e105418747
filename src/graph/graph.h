// The intermediate representation: a list of nodes in running order, over strided views of storages.
//
// Shapes are fixed. A front end builds a graph for each size that it needs, which is cheap because constants
// and state live outside the graph. Whatever changes from run to run, such as the position, is data.
#ifndef LAP_GRAPH_GRAPH_H
#define LAP_GRAPH_GRAPH_H

#include "base/arena.h"
#include "base/error.h"
#include "base/list.h"
#include "graph/function.h"
#include "graph/quant.h"
#include "tensor/tensor.h"

typedef enum lap_storage_kind {
    LAP_TEMPORARY, // lives for one run
    LAP_CONSTANT,  // known by lap_tensor_is_same; its data or source outlives the back ends that see it
    LAP_STATE,     // starts as zeros, unless it has a constant, and keeps its contents between runs, also of
                   // different graphs
} lap_storage_kind;

// What state holds, which decides whether its latest tokens can be forgotten.
typedef enum lap_state_kind {
    LAP_UNDECLARED, // for a program whose format does not say; compiling declares it, in lap_recognise
    LAP_RECURRENT,  // a summary of all tokens so far: to forget one, reset it and feed the others again
    LAP_FULL_CACHE, // a KV cache with a row for each position: a token is forgotten by overwriting its row
    LAP_RING_CACHE, // a KV cache of the latest positions: position p is in row p % rows
} lap_state_kind;

// A composite is an operator that the graph has only as several primitives. Its lowering labels the result,
// so that a back end which has the whole operator need not recognise the parts. Other back ends ignore the
// label.
typedef enum lap_composite {
    LAP_NO_COMPOSITE,
    // Copies into the result's storage, and nothing else.
    LAP_COMPOSITE_CONCATENATION, // one for each piece, in order
    LAP_COMPOSITE_PAD,           // one that fills it with a number, and one of the input into the middle
    // Nodes of which each is the first input of the next.
    LAP_COMPOSITE_MEAN,         // a sum, and an affine map that divides it by its count
    LAP_COMPOSITE_AVERAGE_POOL, // a pool of sums, and a division by each window's count
    // These resize the width and then the height. Output i of an axis samples the input at:
    LAP_COMPOSITE_NEAREST,          // floor(i * from / to); each axis is a gather
    LAP_COMPOSITE_BILINEAR,         // (i + 0.5) * from / to - 0.5; each axis is a gather, a product and a sum
    LAP_COMPOSITE_BILINEAR_ALIGNED, // i * (from - 1) / (to - 1), with the same nodes
} lap_composite;

typedef struct lap_storage {
    size_t id; // its index in the graph
    lap_storage_kind kind;
    size_t bytes;
    bool is_input;  // a temporary that the caller fills before a run
    bool is_output; // a temporary that the caller reads after a run
    // For LAP_CONSTANT. For LAP_STATE, what it starts as if this has data. For a temporary, a matrix that may
    // stand for it if this has a source.
    lap_tensor constant;
    size_t slot;               // for LAP_STATE: graphs that give the same slot share the state
    lap_state_kind state_kind; // for LAP_STATE, and for a temporary that stands in for state in a check
    // These two describe what it holds, so every view and every rewrite of the nodes keeps them.
    lap_quant_params quant;
    lap_composite composite;
    lap_codes codes; // chosen by each compilation. Its values are still f32, and `bytes` counts them so
} lap_storage;

// The memory that a back end gives it.
static inline size_t lap_held_bytes(const lap_storage *storage) {
    return storage->codes ? storage->bytes / sizeof(float) + LAP_CODES_SLACK : storage->bytes;
}

// Element (i, j, ...) is at offset + i * stride[0] + j * stride[1] + ..., counted in elements.
typedef struct lap_value {
    lap_storage *storage; // NULL for no value
    lap_type type;
    lap_shape shape;
    int64_t stride[LAP_MAX_RANK];
    int64_t offset;
} lap_value;

// Graphs compute in f32 and i32; booleans are i32 0 and 1. The primitives also take f64 and i64, which only
// the CPU runs. A value may have rank 0, or no elements, but a node's output always has some. Several nodes
// may write one temporary, in order.
typedef enum lap_op {
    // The primitives. Their operands may have any strides, and a stride of 0 in an input broadcasts it.
    // Those that work on "lines" do so along the last axis, and their operands agree in the other axes.

    // (x[, y[, z]]) -> `function` of each element; all have one shape.
    LAP_OP_MAP,
    // (x [..., n]) -> [..., 1], the `reduction` of each line. n may be 0 for a sum or a product.
    LAP_OP_REDUCE,
    // (x) -> the running sums along each line.
    LAP_OP_SCAN,
    // (x of floats) -> the `softmax` of each line.
    LAP_OP_SOFTMAX,
    // (x) -> i32, the indices that sort each line, rising unless `descending`. Stable, and NaN is the
    // largest.
    LAP_OP_ARGSORT,
    // (x [..., n], index i32 [..., m]) -> [..., m], with out[j] = x[index[j]]. Indices are clamped to the
    // line.
    LAP_OP_GATHER,
    // (x [..., m], index i32 [..., m]) -> [..., n], in place: out[index[j]] = x[j], or += if `accumulate`.
    // Indices are clamped. Of several assignments to one element, any may win.
    LAP_OP_SCATTER,
    // (a [..., m, k], b [..., k, n]) -> [..., m, n], in floats.
    LAP_OP_MATMUL,
    // (x [N, C, D, H, W], weight [O, C / groups, kd, kh, kw], bias [O]) -> [N, O, D', H', W'], clamped to
    // [low, high], in f32, f64 or i64. Position o of an axis and tap t meet input o * stride - padding + t *
    // dilation,
    // and count as zero where that is outside. If `transposed`, they meet input
    // (o + padding - t * dilation) / stride, where that is whole; the weight's axes mean the same.
    LAP_OP_CONVOLUTION,
    // (x [N, C, D, H, W], not i32) -> [N, C, D', H', W'], the `reduction` (sum, max or argmax) of the taps
    // that are inside x, placed as in a convolution. The argmax counts in [D, H, W], and is the first of
    // equals.
    LAP_OP_POOL,

    // The fused operators. Activations are f32, and the last axis of every operand has stride 1. A `matrix`
    // is a whole constant of any float or quantized type. `positions` says where the tokens are, in one of
    // the two forms of graph/positions.h. Whoever fills the inputs keeps ids and positions in range.

    // (x [rows, n]) -> i32 [rows], the lowest index of each row's maximum. NaN is never the maximum, and a
    // row with nothing above minus infinity gives 0.
    LAP_OP_ARGMAX,
    // (matrix [rows, n], ids i32 [tokens]) -> [tokens, n]. The matrix holds the rows from `first_row` on; the
    // output of a token whose id is not among them is left as it is.
    LAP_OP_EMBEDDING,
    // (x [tokens, n], weight [n]) -> x / sqrt(mean(x^2) + epsilon) * weight
    LAP_OP_RMS_NORM,
    // (x [tokens, k], matrix [n, k]) -> [tokens, n]
    LAP_OP_LINEAR,
    // (gate [tokens, n], up [tokens, n]) -> activation(gate) * up
    LAP_OP_GATED,
    // (x [tokens, heads, size], table [rows, size / 2, 2][, positions]) -> x, each pair of its elements
    // rotated by the (cos, sin) in the row of its token's position. The table is contiguous. Without
    // positions, token t is at position t.
    LAP_OP_ROPE,
    // (x [tokens, heads, size], positions) -> cache [rows, heads, size], f32, f16 or 8-bit, of which only the
    // tokens' slots are written. Values beyond the range of f16 saturate.
    LAP_OP_CACHE_WRITE,
    // (query [tokens, heads, size], keys, values, the operands of its `mask`) -> [tokens, heads, size], which
    // is
    // softmax(query keys' * scale) values over the keys that each token sees. Keys and values are caches of
    // one
    // type, shape and strides; query head h uses their head h / (heads / their heads). Rows that no token
    // sees
    // may hold anything, NaN too.
    LAP_OP_ATTENTION,
    LAP_OP_COUNT,
} lap_op;

// As in PyTorch, a NaN is both the maximum and the minimum, and the first of equals gives the index.
typedef enum lap_reduction {
    LAP_REDUCE_SUM,
    LAP_REDUCE_PRODUCT,
    LAP_REDUCE_MAX,
    LAP_REDUCE_MIN,
    LAP_REDUCE_ARGMAX, // these two give i32
    LAP_REDUCE_ARGMIN,
} lap_reduction;

typedef enum lap_softmax_kind {
    LAP_SOFTMAX_PLAIN,
    LAP_SOFTMAX_LOG,
    LAP_SOFTMAX_SAFE, // gives zeros, not NaN, for a line that is all minus infinity
} lap_softmax_kind;

enum { LAP_SPATIAL_AXES = 3 };

// `padding` is what goes before an axis; the output's size says how much follows.
typedef struct lap_window {
    int32_t size[LAP_SPATIAL_AXES], stride[LAP_SPATIAL_AXES], padding[LAP_SPATIAL_AXES],
        dilation[LAP_SPATIAL_AXES];
} lap_window;

typedef struct lap_convolution {
    lap_window window;
    int32_t groups;
    bool transposed;
    float low, high;
} lap_convolution;

typedef enum lap_rope_pairs {
    LAP_PAIRS_ADJACENT, // elements 2i and 2i + 1: Meta's checkpoints and GGUF
    LAP_PAIRS_HALVES,   // elements i and i + size / 2: Hugging Face
} lap_rope_pairs;

typedef enum lap_gate_activation { LAP_GATE_SILU, LAP_GATE_GELU_TANH } lap_gate_activation;

// Which keys a token attends to, and the operands that follow attention's values.
typedef enum lap_mask_mode {
    // (positions[, pages]) Those of its sequence up to its own position. With a `sliding_window`, only so
    // many,
    // the last of which is its own.
    LAP_MASK_CAUSAL,
    // ([positions[, pages]]) All those of its sequence. Without positions, every row.
    LAP_MASK_NONE,
    // (bias f32 [tokens, heads, rows]) Every row, with the bias added to its score. The bias may broadcast
    // over
    // tokens and heads. A token whose scores are all minus infinity gets zeros.
    LAP_MASK_EXPLICIT,
} lap_mask_mode;

enum { LAP_MAX_INPUTS = 5 };

typedef struct lap_node {
    lap_op op;
    const char *name;
    int input_count;
    lap_value inputs[LAP_MAX_INPUTS];
    lap_value output;
    union {
        struct {
            lap_function function; // map
            float alpha, beta;
        };
        struct {
            lap_reduction reduction; // reduce and pool
            lap_window window;       // pool
        };
        lap_convolution convolution;
        lap_softmax_kind softmax;
        bool descending, accumulate;
        int64_t first_row;              // embedding
        float epsilon;                  // norm
        lap_rope_pairs pairs;           // rope
        lap_gate_activation activation; // gated
        struct {
            float scale; // attention: multiplies the scores
            lap_mask_mode mask;
            int32_t sliding_window; // 0 for none
            int32_t page_size;      // in rows of the cache; 0 without pages
            bool may_round;         // the model is quantized, so f16 arithmetic is fine enough for it
        };
    };
    bool continues; // the step of the node before it, on a back end that has claimed both
} lap_node;

// A zeroed graph is empty and ready for graph/build.h.
typedef struct lap_graph {
    LAP_LIST(lap_node) nodes;
    LAP_LIST(lap_storage *) storages;
    const char *scope; // names the nodes that are added next
    lap_error error;   // the first failure in building
    lap_arena arena;
} lap_graph;

void lap_graph_free(lap_graph *graph);

// The operator, or for a map its function.
const char *lap_node_op_name(const lap_node *node);

// "f32[67, 576], q4_0[1536, 576] -> f32[67, 1536]"
typedef struct lap_operands_text {
    char text[512];
} lap_operands_text;
lap_operands_text lap_node_print_operands(const lap_node *node);

// Whether any operand is f64 or i64.
bool lap_node_is_wide(const lap_node *node);

// Which input of the node is a matrix, or -1.
int lap_matrix_input(const lap_node *node);

// A node's inputs, and at `input_count` its output.
static inline const lap_value *lap_node_operand(const lap_node *node, int index) {
    return index < node->input_count ? &node->inputs[index] : &node->output;
}

// Whether two constants or states, perhaps of different graphs, are the same memory to a back end.
bool lap_storage_is_same(const lap_storage *a, const lap_storage *b);

// Gives zeroed memory of a state's size what the state starts as.
void lap_state_first_contents(const lap_storage *state, void *memory);

// Whether all its elements are the same one, broadcast.
bool lap_is_one_number(const lap_value *value);
bool lap_value_is_contiguous(const lap_value *value);
bool lap_value_is_same(const lap_value *a, const lap_value *b);

// Gives `x` another shape with as many elements, if its strides allow that without a copy.
bool lap_view_as(const lap_value *x, lap_shape shape, lap_value *view);

#endif
