// The intermediate representation: a list of nodes in running order, over strided views of storages.
//
// Shapes are fixed. A front end builds a graph for each size that it needs, which is cheap because constants
// and state live outside the graph. Whatever changes from run to run, such as the position, is data.
#ifndef LAP_GRAPH_GRAPH_H
#define LAP_GRAPH_GRAPH_H

#include "base/arena.h"
#include "base/error.h"
#include "base/list.h"
#include "tensor/tensor.h"

typedef enum lap_storage_kind {
    LAP_TEMPORARY, // lives for one run
    LAP_CONSTANT,  // known by its data pointer, type and shape; the data outlives the back ends that see it
    LAP_STATE,     // starts as zeros and keeps its contents between runs, also of different graphs
} lap_storage_kind;

typedef struct lap_storage {
    size_t id; // its index in the graph
    lap_storage_kind kind;
    size_t bytes;
    bool is_input;       // a temporary that the caller fills before a run
    bool is_output;      // a temporary that the caller reads after a run
    lap_tensor constant; // for LAP_CONSTANT
    size_t slot;         // for LAP_STATE: graphs that give the same slot share the state
} lap_storage;

// Element (i, j, ...) is at offset + i * stride[0] + j * stride[1] + ..., counted in elements.
typedef struct lap_value {
    lap_storage *storage; // NULL for no value
    lap_type type;
    lap_shape shape;
    int64_t stride[LAP_MAX_RANK];
    int64_t offset;
} lap_value;

// Activations are f32, and the last axis of every operand has stride 1, unless an operator says otherwise.
// A `matrix` is a whole constant of any float or quantized type. `position` is i32 [1]; token t of a node is
// at position + t. Whoever fills the inputs keeps ids and positions in range.
typedef enum lap_op {
    // (a, b) -> a OP b. All three have one shape, and any strides; a stride of 0 broadcasts.
    LAP_OP_BINARY,
    // (x [rows, n]) -> i32 [rows], the lowest index of each row's maximum. NaN is never the maximum, and a
    // row
    // with nothing above minus infinity gives 0.
    LAP_OP_ARGMAX,
    // (matrix [rows, n], ids i32 [tokens]) -> [tokens, n]. The matrix holds the rows from `first_row` on; the
    // output of a token whose id is not among them is left as it is.
    LAP_OP_EMBEDDING,
    // (x [tokens, n], weight [n]) -> x / sqrt(mean(x^2) + epsilon) * weight
    LAP_OP_RMS_NORM,
    // (x [tokens, k], matrix [n, k]) -> [tokens, n]
    LAP_OP_LINEAR,
    // (gate [tokens, n], up [tokens, n]) -> silu(gate) * up
    LAP_OP_GATED,
    // (x [tokens, heads, size], table [positions, size / 2, 2], position) -> x, each pair of its elements
    // turned
    // by the table's (cos, sin). The table is contiguous.
    LAP_OP_ROPE,
    // (x [tokens, heads, size], position) -> cache [positions, heads, size], f16 or f32, of which only the
    // tokens' rows are written. Values beyond the range of f16 saturate.
    LAP_OP_CACHE_WRITE,
    // (query [tokens, heads, size], keys, values, position) -> [tokens, heads, size], causal. Keys and values
    // are caches of one type, shape and strides; query head h uses their head h / (heads / their heads).
    // Cache rows past a token's position may hold anything, NaN too.
    LAP_OP_ATTENTION,
    LAP_OP_COUNT,
} lap_op;

typedef enum lap_binary { LAP_BINARY_ADD, LAP_BINARY_MUL } lap_binary;

typedef enum lap_rope_pairs {
    LAP_PAIRS_ADJACENT, // elements 2i and 2i + 1: Meta's checkpoints and GGUF
    LAP_PAIRS_HALVES,   // elements i and i + size / 2: Hugging Face
} lap_rope_pairs;

enum { LAP_MAX_INPUTS = 4 };

typedef struct lap_node {
    lap_op op;
    const char *name;
    int input_count;
    lap_value inputs[LAP_MAX_INPUTS];
    lap_value output;
    union {
        lap_binary binary;
        int64_t first_row;    // embedding
        float epsilon;        // norm
        lap_rope_pairs pairs; // rope
        float scale;          // attention: multiplies the scores
    };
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

const char *lap_op_name(lap_op op);

// Which input of the node is a matrix, or -1.
int lap_matrix_input(const lap_node *node);

// Whether two constants or states, perhaps of different graphs, are the same memory to a back end.
bool lap_storage_is_same(const lap_storage *a, const lap_storage *b);

bool lap_value_is_contiguous(const lap_value *value);

#endif
