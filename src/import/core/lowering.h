// What an operator's lowering is given, and what it builds with. A lowering is the function that expresses
// one operator of a program as nodes of the graph.
//
// Importing is partial evaluation. A method's instructions run once for given input shapes. Numbers and
// shapes are computed on the spot, and operators on tensors add nodes to a graph. As in graph/build.h, the
// first failure stays in the graph and later calls do nothing, so a lowering reads like the mathematics.
// Arguments come from untrusted files: after a failure the accessors give harmless values, and loops and
// allocations need a lap_expect before them.
#ifndef LAP_IMPORT_LOWERING_H
#define LAP_IMPORT_LOWERING_H

#include "graph/build.h"
#include "lapilli/module.h"

// A value of the graph, with the dtype that the program gives it. Graphs compute in few types, so the value
// is f32 for the float dtypes and i32 for the rest, and holds only numbers that the dtype can. It is f64 or
// i64 where a dtype of 64 bits needs that: see import/core/wide.h. Nothing writes to a typed value's elements
// but an operator that mutates it.
typedef struct lap_typed_value {
    lap_dtype dtype;
    lap_value value;
} lap_typed_value;

// A constant as its file stores it. It becomes a typed value only if a lowering asks for that, so that a
// large or packed weight is never converted or even read without need.
typedef struct lap_stored_tensor {
    lap_dtype dtype;
    lap_shape shape;
    int64_t stride[LAP_MAX_RANK]; // permuting a stored constant gives another
    const void *data;             // outlives the back ends; see lap_arg_stored for its alignment
} lap_stored_tensor;

typedef enum lap_arg_kind {
    LAP_ARG_NONE,
    LAP_ARG_BOOL,
    LAP_ARG_INTEGER,
    LAP_ARG_REAL,
    LAP_ARG_TEXT,
    LAP_ARG_LIST,
    LAP_ARG_TYPED,
    LAP_ARG_STORED,
    // A symbolic integer, like PyTorch's SymInt: one that is read from a tensor, such as a language model's
    // position. It is `typed`, of rank 0, plus `integer`.
    // A lowering that can use it as data keeps the graph valid for every value. Asking for it as a number
    // works too, through lap_evaluate.
    LAP_ARG_SYMBOL,
} lap_arg_kind;

// An argument or a result of an operator.
typedef struct lap_arg {
    lap_arg_kind kind;
    int64_t integer; // also a bool
    union {
        double real;
        const char *text;
        struct {
            const struct lap_arg *items;
            size_t count;
        };
        lap_typed_value typed;
        lap_stored_tensor stored;
    };
} lap_arg;

typedef struct lap_importer lap_importer;

enum { LAP_MAX_RESULTS = 4 };

// One call of an operator, as its lowering sees it.
typedef struct lap_call {
    lap_importer *importer;
    lap_graph *graph;
    const struct lap_operator *op;
    // In the order of the functional ATen schema, without the `out` tensors. An out variant lacks the
    // schema's dtype, layout and device arguments, and a Vulkan blob has them as none, so lowerings never
    // read those.
    const lap_arg *args;
    size_t count;
    // What the file declares each tensor result to be. The caller casts the results to these dtypes.
    lap_dtype dtypes[LAP_MAX_RESULTS];
    lap_arg results[LAP_MAX_RESULTS];
} lap_call;

// A row in a table of lowerings.
typedef struct lap_operator {
    // Without its overload, such as "aten::add". The kinds of the arguments tell the overloads apart.
    const char *name;
    void (*lower)(lap_call *call);
    int variant; // tells apart the rows that share a lowering
} lap_operator;

// Lowers another operator on these arguments, and gives its first result, of `dtype`.
lap_typed_value lap_lower(lap_call *call, const char *name, lap_dtype dtype, const lap_arg *args,
                          size_t count);
#define LAP_LOWER(call, name, dtype, ...) \
    lap_lower(call, name, dtype, (lap_arg[]){__VA_ARGS__}, sizeof((lap_arg[]){__VA_ARGS__}) / sizeof(lap_arg))

// Records "OPERATOR needs RULE", unless the graph has failed already.
void lap_refuse(lap_call *call, const char *rule);

// Refuses the call unless the rule holds. True if it does, and nothing has failed before.
static inline bool lap_expect(lap_call *call, bool holds, const char *rule) {
    if (!holds) lap_refuse(call, rule);
    return holds && call->graph->error.status == LAP_OK;
}

// Arguments. An index past the last gives LAP_ARG_NONE, as an optional argument that is left out does.
const lap_arg *lap_arg_at(const lap_call *call, size_t index);
bool lap_has_arg(const lap_call *call, size_t index); // that is not none
int64_t lap_as_integer(lap_call *call, const lap_arg *arg);
double lap_as_real(lap_call *call, const lap_arg *arg);
// A number becomes a constant of rank 0, and a float64 has an f64 value.
lap_typed_value lap_as_typed(lap_call *call, const lap_arg *arg);
// The same without widening, for an operator that only moves elements: a float64 that was made of f32 numbers
// keeps its f32 value, and so can stay on a GPU.
lap_typed_value lap_as_held_typed(lap_call *call, const lap_arg *arg);
lap_shape lap_shape_of(lap_call *call, const lap_arg *arg); // converts nothing
// These give `fallback` for none.
int64_t lap_integer_arg(lap_call *call, size_t index, int64_t fallback);
double lap_real_arg(lap_call *call, size_t index, double fallback);
lap_typed_value lap_typed_arg(lap_call *call, size_t index);
// A list of up to LAP_MAX_RANK integers, in `size`, with their count in `rank`. None gives no integers, and a
// single integer gives one.
lap_shape lap_integers_arg(lap_call *call, size_t index);
// Makes a negative axis count from the end, and checks it.
int lap_axis(lap_call *call, int64_t axis, int rank);

// Results, and arguments for lap_lower.
lap_arg lap_arg_of(lap_typed_value typed);
lap_arg lap_arg_integer(int64_t integer);
lap_arg lap_arg_real(double real);
lap_arg lap_arg_list(lap_call *call, const lap_arg *items, size_t count); // copies the items
lap_arg lap_arg_integers(lap_call *call, lap_shape integers);
// Sets the next result to a value that holds numbers of `dtype`.
void lap_give(lap_call *call, lap_dtype dtype, lap_value value);

// Types.
bool lap_dtype_is_float(lap_dtype dtype);
// PyTorch's result type for these tensors and numbers.
lap_dtype lap_promote(lap_call *call, const lap_arg *args, size_t count);
// Converts as PyTorch does: rounding, wrapping or testing for zero.
lap_value lap_cast(lap_call *call, lap_typed_value typed, lap_dtype dtype);
// Makes a freshly computed value hold only numbers of `dtype`.
lap_value lap_narrow(lap_call *call, lap_value value, lap_dtype dtype);

// Constants. They are interned (kept once for each content) for as long as the back ends live, so importing
// again adds none.
lap_value lap_number(lap_call *call, lap_type type, double number); // of rank 0
lap_value lap_integer(lap_call *call, int64_t integer);             // i32 if it fits
lap_value lap_range(lap_call *call, int64_t count);                 // i32 0, 1, ...
// A draft is zeroed memory for a constant that the lowering computes, or NULL after a failure. Fill it, and
// lap_keep interns it and takes it over.
void *lap_draft(lap_call *call, lap_type type, lap_shape shape);
lap_value lap_keep(lap_call *call, lap_type type, lap_shape shape, void *draft);

// Whether a stored constant lies in a mapped file, so that its pages may be dropped.
bool lap_stored_is_mapped(const lap_call *call, const lap_stored_tensor *stored);

// A constant [n, k] float argument as the matrix of a linear layer or an embedding, or its transpose if
// `transposed`. No value, and no failure, if it is no such constant.
lap_value lap_as_matrix(lap_call *call, const lap_arg *arg, bool transposed);

// Whether the value is known at import time, because it depends on constants alone.
bool lap_is_known(lap_call *call, lap_value value);
// The value's elements, contiguous, until the import ends; NULL after a failure. If it is not known, the
// graph so far runs on the caller's inputs, and the finished graph is valid for this one run only.
const void *lap_evaluate(lap_call *call, lap_value value);

// Has the run fail with "OPERATOR needs RULE" unless every element of the integer `index` is in [low, end).
void lap_expect_range(lap_call *call, lap_value index, int64_t low, int64_t end, const char *rule);

#endif
