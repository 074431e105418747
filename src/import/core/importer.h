// The state of one import, and what it offers to lowerings and delegates beyond import/core/lowering.h.
#ifndef LAP_IMPORT_IMPORTER_H
#define LAP_IMPORT_IMPORTER_H

#include "import/core/import.h"

struct lap_importer {
    const lap_import_source *source;
    const lap_import_request *request;
    lap_graph *graph;
    lap_constants *constants; // the store's
    lap_arena scratch;        // lives until the import ends

    // The rest is the interpreter's.
    lap_imported *imported;
    struct lap_frame *frame;
    uint64_t work;                  // so far; see lap_spend
    double known_cost;              // so far; see lap_node_cost
    LAP_LIST(lap_storage *) states; // by slot; NULL for those that this graph does not use
    LAP_LIST(bool) varies;          // by storage id: whether it depends on inputs or state
    size_t nodes_seen;              // by `varies`
    const lap_range_check **last_check,
        **unevaluated_check; // the links to the next, and to the first that no subgraph has run
};

// Records a failure in the graph, unless it has one. Always false.
bool lap_import_fail(lap_importer *importer, lap_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline bool lap_import_is_sound(const lap_importer *importer) {
    return importer->graph->error.status == LAP_OK;
}

// Zeroed scratch memory; NULL, and a failure, if there is none.
void *lap_scratch(lap_importer *importer, size_t count, size_t size);
#define LAP_SCRATCH(importer, type, count) ((type *)lap_scratch(importer, count, sizeof(type)))

// Counts steps against the limit of an import, and checks the graph's size. True while the graph is sound.
bool lap_spend(lap_importer *importer, uint64_t steps);

// Lowers an operator, named as in lap_operator, on the call's importer, graph, args, count and dtypes. It
// casts the tensors among the results to those dtypes; a list's items all take the list's.
void lap_call_operator(lap_call *call, const char *name);

// Whether the name ends in one '_'.
bool lap_is_in_place(const char *name);
// The row that lap_call_operator would use, or NULL.
const lap_operator *lap_find_lowering(const char *name);

// The program's named data, or its .ptd files'. A failure, and no data, if there is none.
lap_region lap_named_bytes(lap_importer *importer, const char *key);

// The dense constant at the start of `bytes`, which are the program's. Checks the dtype, the shape, the
// size and the alignment, and gives none after a failure.
lap_arg lap_arg_stored(lap_importer *importer, lap_region bytes, lap_dtype dtype, lap_shape shape);

// The state with this key, which starts as `initial` if that has data, and otherwise as zeros. With
// `is_cache`, its value has the request's cache_type, which perhaps only lap_cache_write and lap_attention
// take. The interpreter sets `is_cache` for state that a "llama::" operator is the first to read.
lap_typed_value lap_state_value(lap_call *call, lap_state_key key, const lap_stored_tensor *initial,
                                bool is_cache);

// Mutation. An operator whose name ends in '_', or one of "llama::", may write to the typed value of an
// argument, after lap_own has made sure that it may. The interpreter then shields the views that others hold
// of it. An ATen operator that ends in '_' and has no row is lowered as its functional form and an
// assignment.
lap_typed_value lap_own(lap_call *call,
                        size_t index); // the value itself if it is writable, and otherwise a copy

// One call of a delegate. Its arguments are its inputs and then its outputs.
typedef struct lap_delegate_call {
    lap_call call;                    // with the importer and the graph, and no arguments
    const lap_pte_delegate *delegate; // has the blob, and is the owner of its state
    size_t count;
    struct lap_frame *frame;
    const int32_t *values;
} lap_delegate_call;

// An index past the count is a failure. Tensors have PyTorch's axes, whatever their order in memory.
lap_arg lap_delegate_input(lap_delegate_call *call, size_t index);
// Whether an argument is sure to be no output: the method has given it a value, or its file has.
bool lap_delegate_has_input(const lap_delegate_call *call, size_t index);
// Casts a tensor to the dtype that the program declares.
void lap_delegate_output(lap_delegate_call *call, size_t index, lap_arg result);
// What the program declares an argument to be, with its order in memory; NULL if it is no tensor.
const lap_pte_tensor *lap_delegate_tensor(const lap_delegate_call *call, size_t index);

// The names of the operators that a program needs and we lack.
typedef struct lap_missing lap_missing;
void lap_missing_add(lap_missing *missing, const char *name); // copies it, and ignores repeats

// import/executorch/delegates.c lists these.
typedef struct lap_delegate {
    const char *backend; // such as "VulkanBackend"
    // At load: fails if the blob is damaged, and adds the operators that it lacks. NULL if it is a method.
    lap_status (*check)(lap_region blob, lap_missing *missing, lap_error *error);
    // Adds the blob's nodes to the graph, and leaves a failure there.
    void (*lift)(lap_delegate_call *call);
    // For a checked blob outside its program: counts the arguments, and fails if named data is missing. NULL
    // if it cannot run so.
    lap_status (*survey)(const lap_pte *pte, const lap_pte_delegate *delegate, lap_arity *arity,
                         lap_error *error);
} lap_delegate;

extern const lap_delegate lap_own_delegate;

// NULL if it cannot be lifted.
const lap_delegate *lap_find_delegate(const char *backend);

#endif
