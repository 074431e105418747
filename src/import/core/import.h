// Turns one method of an ExecuTorch program into a graph, for given input shapes.
#ifndef LAP_IMPORT_IMPORT_H
#define LAP_IMPORT_IMPORT_H

#include "format/pte.h"
#include "import/core/constants.h"

typedef struct lap_state_key {
    const void *owner; // a method or a delegate; NULL for what methods share
    uint64_t id;
    const char *name; // or "", for state that has a place in the memory plan
} lap_state_key;

typedef struct lap_state_slot {
    lap_state_key key;
    lap_type type;
    size_t elements;
    lap_tensor initial; // without data for zeros
    bool is_strided;    // as its file has it, and not row-major
    lap_state_kind kind;
} lap_state_slot;

// What the graphs for one set of back ends share. A zeroed one is empty; it must outlive those back ends.
typedef struct lap_store {
    lap_constants constants;
    LAP_LIST(lap_state_slot) states; // by slot
} lap_store;

void lap_store_free(lap_store *store);
// Hides the state from slot `first` on, which only a graph that never ran has used.
void lap_store_hide_state(lap_store *store, size_t first);

// The elements to put in one of a graph's inputs.
typedef struct lap_feed {
    lap_value input;
    const void *data;
} lap_feed;

// Where to copy the whole storage of one of a graph's outputs.
typedef struct lap_fetch {
    lap_value output;
    void *data;
} lap_fetch;

// A graph to run once, in the middle of importing.
typedef struct lap_subgraph {
    lap_graph graph; // the runner takes it over
    const lap_feed *feeds;
    const lap_fetch *fetches;
    size_t feed_count, fetch_count;
    bool known; // it reads only constants, and so belongs on the CPU
} lap_subgraph;

typedef lap_status lap_subgraph_runner(void *user, lap_subgraph *run, lap_error *error);

typedef struct lap_import_request {
    const lap_pte_method *method;
    // Numbers, and typed values of the graph, such as lap_arg_of((lap_typed_value){dtype, lap_input(...)}).
    // They are checked against the method's dtypes and bounds. There is one for each that lap_pte_is_given.
    const lap_arg *inputs;
    size_t input_count;
    // What the graph's inputs will hold. Without these, a method whose shapes or jumps depend on them fails.
    const lap_feed *feeds;
    size_t feed_count;

    // No int64 is held in 32 bits that could outgrow them; see import/core/wide.h. State that has been is
    // moved to a new slot, so earlier graphs that use it must not run again.
    bool wide;

    // For language models. The state that lap_state_value is told is a KV cache gets this type. Any but f32
    // fails the import, before anything has run, if another operator reads it. Give every import of a store
    // the same.
    lap_type cache_type;
    int32_t visible; // attention need not see more positions than this; 0 for all
} lap_import_request;

// For `visible`: what the position in the feeds needs, rounded up. The graph then has `conditions`.
enum { LAP_VISIBLE_AS_FED = -1 };

// What lap_expect_range asks for. `index` is an input or an output of the graph.
typedef struct lap_range_check {
    lap_value index;
    int64_t low, end;
    const char *op, *rule;
    const struct lap_range_check *next;
    bool is_guard; // its failure is no fault of the caller's, and a wide import would not have it
} lap_range_check;

// Lives in the graph's arena.
typedef struct lap_imported {
    // Typed values, numbers, text or none. They are not yet outputs of the graph, and may be views of
    // anything.
    const lap_arg *outputs;
    size_t output_count;
    const lap_range_check *checks;
    const lap_range_check
        *conditions;     // each on one element of an input; the graph serves only those that pass
    bool single_use;     // the graph is valid only for these feeds, and the state as it is now
    bool overflowed;     // the import has failed on a guard
    const char *warning; // that the file may differ from its model; or NULL
} lap_imported;

// Where the program and its long-lived parts are.
typedef struct lap_import_source {
    const lap_pte *pte;
    lap_type weights; // what float matrices are stored as; LAP_F32 leaves them as they are
    lap_store *store;
    lap_subgraph_runner *run;
    void *user;
} lap_import_source;

// Adds the method's nodes to the graph, which the caller frees even after a failure.
lap_status lap_import(const lap_import_source *source, const lap_import_request *request, lap_graph *graph,
                      lap_imported *imported, lap_error *error);

// Fails unless the program has only tensors, operators and delegates that can be imported.
lap_status lap_import_check(const lap_pte *pte, lap_error *error);

// The same for one delegate outside its program, whose named data `pte` has.
lap_status lap_import_survey(const lap_pte *pte, const lap_pte_delegate *delegate, lap_arity *arity,
                             lap_error *error);

// Fails if an element is out of range. `memory` is the index's whole storage.
lap_status lap_range_check_run(const lap_range_check *check, const void *memory, lap_error *error);

// Stores up to `capacity` of the integers or bools that a constant method such as "get_eos_ids" returns,
// alone or in tensors, and gives their count. 0 if there is no such method.
size_t lap_import_metadata(const lap_pte *pte, const char *name, int64_t *integers, size_t capacity);

#endif
