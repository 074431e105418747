// Reads ExecuTorch programs (.pte). Every index in a parsed program is in range, and no list holds a list.
#ifndef LAP_FORMAT_PTE_H
#define LAP_FORMAT_PTE_H

#include "format/ptd.h"
#include "lapilli/bundle.h"

typedef struct lap_pte_tensor {
    int dtype;               // a lap_dtype, or a number that is none
    lap_shape shape;         // the upper bounds, if it is dynamic
    int order[LAP_MAX_RANK]; // its axes, from the outermost in memory
    bool dynamic, unbounded;
    const char *name; // "" for most
    lap_region data;  // of a constant, or the start of mutable state; it may run on past the tensor's end
    // Where the memory plan puts it. Arena 0 is nowhere: it is a constant, or gets its memory at run time.
    uint32_t arena;
    uint64_t offset;
} lap_pte_tensor;

typedef struct lap_indices {
    const int32_t *items;
    size_t count;
} lap_indices;

typedef enum lap_pte_kind {
    LAP_PTE_NONE = 1,
    LAP_PTE_INTEGER,
    LAP_PTE_BOOL,
    LAP_PTE_REAL,
    LAP_PTE_TENSOR,
    LAP_PTE_TEXT,
    LAP_PTE_INTEGERS,
    LAP_PTE_REALS,
    LAP_PTE_BOOLS,
    LAP_PTE_TENSORS,
    LAP_PTE_OPTIONAL_TENSORS,
} lap_pte_kind;

enum { LAP_PTE_ABSENT = -1 }; // in a list of optional tensors

typedef struct lap_pte_value {
    lap_pte_kind kind;
    union {
        int64_t integer; // also a bool
        double real;
        const char *text;
        const lap_pte_tensor *tensor;
        lap_indices list; // of other values, for integers and tensors
        struct {
            const double *numbers; // for reals and bools
            size_t count;
        };
    };
} lap_pte_value;

static inline bool lap_pte_lists_values(const lap_pte_value *value) {
    return value->kind == LAP_PTE_INTEGERS || value->kind >= LAP_PTE_TENSORS;
}

typedef enum lap_pte_action {
    LAP_PTE_KERNEL = 1, // calls operator `target` on `args`, the last of which is its result
    LAP_PTE_DELEGATE,   // calls delegate `target` on `args`: its inputs, and then its outputs
    LAP_PTE_MOVE,       // value `target` becomes value `source`
    LAP_PTE_JUMP_FALSE, // goes on at instruction `target` unless value `source` is true
    LAP_PTE_FREE,       // value `source` is no longer needed
} lap_pte_action;

typedef struct lap_pte_instruction {
    lap_pte_action action;
    size_t source, target;
    lap_indices args;
} lap_pte_instruction;

typedef struct lap_pte_operator {
    const char *name, *overload;
} lap_pte_operator;

typedef struct lap_pte_delegate {
    const char *backend;
    lap_region blob;
    const struct lap_pte_method *method; // if the blob is our own: a program of one method and no delegates
} lap_pte_delegate;

#define LAP_OWN_BACKEND "LapilliBackend"

typedef struct lap_pte_method {
    const char *name;
    const lap_pte_value *values;
    const lap_pte_instruction *instructions;
    const lap_pte_operator *operators;
    const lap_pte_delegate *delegates;
    size_t value_count, instruction_count, operator_count, delegate_count;
    lap_indices inputs, outputs;
    uint64_t shared_bytes; // the size of LAP_PTE_SHARED_ARENA, if that is its last
} lap_pte_method;

// Where the exporter puts the mutable buffers that methods share.
enum { LAP_PTE_SHARED_ARENA = 2 };

// A zeroed one is empty. It points into its files.
typedef struct lap_pte {
    const lap_pte_method *methods;
    size_t method_count;
    lap_named_data named;
    // If set, this is asked for the named data that `named` lacks.
    lap_data_finder *lender;
    void *lender_user;
    lap_arena arena;
} lap_pte;

bool lap_pte_has_magic(lap_region file);

// Its external tensors come from pte->named, so parse the .ptd files into that first.
lap_status lap_pte_parse(lap_region file, lap_pte *pte, lap_error *error);
void lap_pte_free(lap_pte *pte);

// Gives a delegate that stands alone its method, if it has one, in the arena of `pte`.
lap_status lap_pte_parse_delegate(lap_pte *pte, lap_pte_delegate *delegate, lap_error *error);

lap_status lap_pte_find_data(const lap_pte *pte, const char *key, lap_named *found, lap_error *error);

// NULL if there is none.
const lap_pte_method *lap_pte_find_method(const lap_pte *pte, const char *name);

#endif
