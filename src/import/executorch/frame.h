// The values of a method while it is imported.
//
// The exporter emits no instruction for most views: a view just has its base's place in the memory plan. And
// nothing marks mutable state but that it is read before it is written. So tensors live in cells, one for
// each place in the plan. A cell holds PyTorch's axes, whatever their order in memory.
#ifndef LAP_IMPORT_FRAME_H
#define LAP_IMPORT_FRAME_H

#include "import/core/importer.h"

typedef struct lap_cell {
    const lap_pte_tensor *first; // the first that the method declares here
    bool filled;
    lap_arg content;
    lap_typed_value state; // if it is mutable state, which gets the content when the method ends
    lap_value stack;       // the rows that a loop is collecting here
} lap_cell;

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
    bool reads_caches;                 // as its operator does
    LAP_LIST(lap_arg) args;            // its arguments, and then the items of their lists
    size_t args_count;
} lap_frame;

bool lap_frame_open(lap_frame *frame, lap_importer *importer, const lap_pte_method *method);

// NULL if the value is no tensor.
const lap_pte_tensor *lap_declared(const lap_frame *frame, size_t value);

// None after a failure. Lists are only for lap_read_args.
lap_arg lap_read(lap_frame *frame, size_t value);
const lap_arg *lap_read_args(lap_frame *frame, const int32_t *values, size_t count); // until the next call
// Casts a tensor to its declared dtype, and checks its size.
void lap_write(lap_frame *frame, size_t value, lap_arg arg);

// The constant, or what the state starts as.
lap_arg lap_declared_data(lap_importer *importer, const lap_pte_tensor *tensor);

// state.c

// Makes a cell that has not been filled mutable state.
void lap_open_state(lap_frame *frame, lap_cell *cell);
// Gives the state its cells' contents.
void lap_save_state(lap_frame *frame);

// kernel.c

void lap_call_kernel(lap_frame *frame, const lap_pte_instruction *instruction);
// Whether lap_call_kernel has the operator.
bool lap_has_kernel(const char *name);

#endif
