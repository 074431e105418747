// The interpreter's frame: what each value of a method holds while the method is imported.
//
// The exporter emits no instruction for most views: a view just has its base's place in the memory plan. And
// nothing marks mutable state but that it is read before it is written. So tensors live in cells, one for
// each place in the plan. A cell holds PyTorch's axes, whatever their order in memory.
#ifndef LAP_IMPORT_FRAME_H
#define LAP_IMPORT_FRAME_H

#include "format/pte.h"
#include "import/core/importer.h"

static inline const lap_pte *lap_pte_of(const lap_importer *importer) {
    return importer->source->file->contents;
}

// The contents of one place in the memory plan, or of one value that has no place.
typedef struct lap_cell {
    const lap_pte_tensor *first; // the first that the method declares here
    bool filled;
    lap_arg content;
    lap_typed_value state; // if it is mutable state, which gets the content when the method ends
    lap_value stack;       // the results that a map or scan loop has stacked here so far
} lap_cell;

// Ties one of the method's values to its cell. Values that share a cell may see it in different shapes.
typedef struct lap_binding {
    lap_cell *cell; // NULL unless it is a tensor
    lap_shape shape;
    bool is_set; // by the caller or an instruction
} lap_binding;

typedef struct lap_frame {
    lap_importer *importer;
    const lap_pte_method *method;
    lap_call call; // with no operator
    lap_binding *bindings;
    lap_cell *cells; // those of the tensors, and then one for each other value that is written
    size_t cell_count;

    const lap_pte_instruction *kernel; // the call that is being lowered, or NULL
    bool reads_caches;                 // it is a "llama::" operator, so state that it opens is a KV cache
    LAP_LIST(lap_arg) args;            // its arguments, and then the items of their lists
    size_t args_count;
} lap_frame;

bool lap_frame_open(lap_frame *frame, lap_importer *importer, const lap_pte_method *method);

// NULL if the value is no tensor.
const lap_pte_tensor *lap_declared(const lap_frame *frame, size_t value);

// What a value holds; none after a failure. Only lap_read_args reads lists, and what it gives is valid until
// it is called again.
lap_arg lap_read(lap_frame *frame, size_t value);
const lap_arg *lap_read_args(lap_frame *frame, const int32_t *values, size_t count);
// Casts a tensor to its declared dtype, and checks its size.
void lap_write(lap_frame *frame, size_t value, lap_arg arg);

// The constant, or what the state starts as.
lap_arg lap_declared_data(lap_importer *importer, const lap_pte_tensor *tensor);

// mutation.c

// For a cell that is read before it is written: fills it with mutable state.
void lap_open_state(lap_frame *frame, lap_cell *cell);
// When the method ends: copies what each such cell now holds back to its state.
void lap_save_state(lap_frame *frame);
// As lap_mutation's `own`, whose variables are a frame.
lap_typed_value lap_own_in_frame(void *variables, lap_call *call, size_t index);

// kernel.c

// Lowers an instruction that calls an operator, which ExecuTorch calls a kernel.
void lap_call_kernel(lap_frame *frame, const lap_pte_instruction *instruction);
// Whether lap_call_kernel has the operator.
bool lap_has_kernel(const char *name);

#endif
