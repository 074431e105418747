// The tensors of an XnnpackBackend blob. Quantization is a property of a tensor there, so nodes see the
// numbers that codes stand for, and storing a result rounds it.
#ifndef LAP_IMPORT_XNNPACK_VALUES_H
#define LAP_IMPORT_XNNPACK_VALUES_H

#include "import/executorch/blob.h"

typedef struct lap_xnn_values {
    lap_delegate_call *outer;
    lap_blob *blob;
    lap_flat_vector declared, constants;
    lap_arg *contents; // by id; none until read or stored
} lap_xnn_values;

// False after a failure.
bool lap_xnn_values_open(lap_delegate_call *outer, lap_blob *blob, lap_xnn_values *values);

// A constant, an input of the delegate, or an earlier result.
lap_arg lap_xnn_load(lap_xnn_values *values, size_t id);

// Clamps a result, and rounds it if the tensor is quantized and it is not `rounded` already.
void lap_xnn_store(lap_xnn_values *values, size_t id, lap_typed_value result, float low, float high,
                   bool rounded);

// Whether both tensors can hold the same numbers.
bool lap_xnn_share_grid(lap_xnn_values *values, size_t a, size_t b);

// Hands over the delegate's outputs.
void lap_xnn_give_outputs(lap_xnn_values *values);

#endif
