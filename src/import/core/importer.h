// The state of one import, and what it offers a format's interpreter and the few lowerings that need more
// than import/core/lowering.h.
#ifndef LAP_IMPORT_IMPORTER_H
#define LAP_IMPORT_IMPORTER_H

#include "import/core/request.h"

// For a format in which an operator can write to a variable that later ones read. Its interpreter alone
// knows the variables, so it answers lap_own. Zeroed for a format whose values never change.
typedef struct lap_mutation {
    lap_typed_value (*own)(void *variables, lap_call *call, size_t index);
    void *variables;
} lap_mutation;

struct lap_importer {
    const lap_import_source *source;
    const lap_import_request *request;
    lap_graph *graph;
    lap_imported *imported;
    lap_constants *constants; // the store's
    lap_arena scratch;        // lives until the import ends
    lap_mutation mutation;

    // The rest is private to import/core.
    uint64_t work;                  // so far; see lap_spend
    double known_cost;              // of the constant subgraphs that have run; see lap_node_cost
    LAP_LIST(lap_storage *) states; // by slot; NULL for those that this graph does not use
    LAP_LIST(bool) varies;          // by storage id: whether it depends on inputs or state
    size_t nodes_seen;              // the nodes that `varies` takes into account
    // Links in the list of range checks: its end, and the first check that no subgraph has run yet.
    const lap_range_check **last_check, **unevaluated_check;
};

// A call without an operator or arguments, with which an interpreter can use import/core/lowering.h.
static inline lap_call lap_empty_call(lap_importer *importer) {
    return (lap_call){.importer = importer, .graph = importer->graph};
}

// Records a failure in the graph, unless it has one. Always false.
bool lap_import_fail(lap_importer *importer, lap_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Whether nothing has failed so far.
static inline bool lap_import_is_sound(const lap_importer *importer) {
    return importer->graph->error.status == LAP_OK;
}

// Zeroed scratch memory; NULL, and a failure, if there is none.
void *lap_scratch(lap_importer *importer, size_t count, size_t size);
#define LAP_SCRATCH(importer, type, count) ((type *)lap_scratch(importer, count, sizeof(type)))

// Charges the import's work budget, which keeps a hostile or endless program from hanging it, and checks the
// graph's size. A unit of work is about one turn of a cheap loop. True while nothing has failed.
bool lap_spend(lap_importer *importer, uint64_t work);

bool lap_fits_declaration(const lap_shape *shape, const lap_declaration *declared);

// These fail the import, and are false, unless the inputs fit their declarations. Numbers are not checked.
bool lap_check_input_count(lap_importer *importer, size_t given, size_t declared);
bool lap_check_input(lap_importer *importer, size_t index, const lap_arg *input,
                     const lap_declaration *declared);

// The dense constant at the start of `bytes`, which are the program's. Checks the dtype, the shape, the
// size and the alignment, and gives none after a failure.
lap_arg lap_arg_stored(lap_importer *importer, lap_region bytes, lap_dtype dtype, lap_shape shape);

// The same at any alignment, for a format that has none. Matrices are still read where they lie, and what
// else is unaligned is copied once.
lap_arg lap_arg_stored_unaligned(lap_importer *importer, lap_region bytes, lap_dtype dtype, lap_shape shape);

// call.c

// Lowers an operator, named as in lap_operator, on the call's importer, graph, args, count and dtypes. It
// casts the tensors among the results to those dtypes; a list's items all take the list's.
void lap_call_operator(lap_call *call, const char *name);

// state.c

// The mutable state with this key, which starts as `initial` if that has data, and otherwise as zeros. With
// `is_cache`, its value has the request's cache_type, which perhaps only lap_cache_write and lap_attention
// take.
lap_typed_value lap_state_value(lap_call *call, lap_state_key key, const lap_stored_tensor *initial,
                                bool is_cache);

// Copy on write, for a lowering that writes to its argument `index`. Gives the argument itself if it is
// mutable state, and otherwise a copy. With the importer's `mutation`, the program's variable then holds
// what this gives, and every other variable keeps its old elements.
lap_typed_value lap_own(lap_call *call, size_t index);

#endif
