// What a caller gives an import, and what it gets back. import/core/import.h has the call itself.
#ifndef LAP_IMPORT_REQUEST_H
#define LAP_IMPORT_REQUEST_H

#include "import/core/constants.h"
#include "import/core/program_file.h"

// Identifies one piece of mutable state, such as a KV cache, across the graphs of a program.
typedef struct lap_state_key {
    const void *owner; // such as a method or a delegate; NULL for what all methods share
    uint64_t id;       // within the owner
    const char *name;  // "" if the id says it all
} lap_state_key;

// A piece of mutable state. Its index among the slots is the number that lap_state knows it by.
typedef struct lap_state_slot {
    lap_state_key key;
    lap_type type;
    size_t elements;
    lap_tensor initial; // without data if it starts as zeros
    bool is_strided;    // it is laid out as its initial contents are in the file, and not row-major
    lap_state_kind kind;
} lap_state_slot;

// What outlives an import, so that all the graphs for one set of back ends agree on it. A zeroed one is
// empty. It must outlive those back ends.
typedef struct lap_store {
    lap_constants constants;         // never change once made
    LAP_LIST(lap_state_slot) states; // describe the state that runs write
} lap_store;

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

// A part of the graph that must run once during the import: to fold constants, or because a shape or a
// branch depends on a tensor's elements. import/ knows no back end, so the caller runs it.
typedef struct lap_subgraph {
    lap_graph graph; // the runner takes it over
    const lap_feed *feeds;
    const lap_fetch *fetches;
    size_t feed_count, fetch_count;
    bool known; // it reads only constants, and so belongs on the CPU
} lap_subgraph;

typedef lap_status lap_subgraph_runner(void *user, lap_subgraph *subgraph, lap_error *error);

// What stays the same from one import of a program to the next.
typedef struct lap_import_source {
    const lap_program_file *file;
    lap_type weights; // what float matrices are stored as; LAP_F32 leaves them as they are
    lap_store *store;
    lap_subgraph_runner *run;
    void *user; // for `run`
} lap_import_source;

typedef struct lap_import_request {
    const lap_method *method;
    // One for each of the method's inputs: a number, or an input of the graph such as
    // lap_arg_of((lap_typed_value){dtype, lap_input(...)}). They are checked against their declarations.
    const lap_arg *inputs;
    size_t input_count;
    // What the graph's inputs will hold. Without these, a method whose shapes or branches depend on them
    // fails.
    const lap_feed *feeds;
    size_t feed_count;

    // Holds every int64 that could outgrow 32 bits in 64; see import/core/wide.h. State that was held in 32
    // moves to a new slot, so earlier graphs that use it must not run again.
    bool wide;

    // For language models: the type of the state that lap_state_value is told is a KV cache. Any but f32
    // fails the import, before anything has run, if another operator than attention reads that state. Give
    // every import of a store the same.
    lap_type cache_type;
    int32_t kv_length; // attention need not read more rows of a cache than this; 0 for all
} lap_import_request;

// For `kv_length`: what the position in the feeds needs, rounded up. The graph then has `conditions`.
enum { LAP_KV_LENGTH_AS_FED = -1 };

// A bounds check that the caller makes on each run, since kernels cannot fail: every element of `index`,
// an input or an output of the graph, must be in [low, end).
typedef struct lap_range_check {
    lap_value index;
    int64_t low, end;
    const char *op, *rule; // for the error "OP needs RULE"
    const struct lap_range_check *next;
    bool is_guard; // it checks for int64 overflow, so a failure asks for a wide import and is no error yet
} lap_range_check;

// Fails if an element is out of range. `memory` is the index's whole storage.
lap_status lap_range_check_run(const lap_range_check *check, const void *memory, lap_error *error);

// The result of an import. It lives in the graph's arena.
typedef struct lap_imported {
    // Typed values, numbers, text or none. They are not yet outputs of the graph, and may be views of
    // anything.
    const lap_arg *outputs;
    size_t output_count;
    const lap_range_check *checks;
    // Each is on one element of an input. Inputs that fail one are no error, but need another graph.
    const lap_range_check *conditions;
    bool single_use; // the graph is valid only for these feeds, and the state as it is now
    bool overflowed; // the import has failed on an overflow guard, and would not if it were wide
} lap_imported;

#endif
