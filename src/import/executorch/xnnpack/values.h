// The tensors of an XnnpackBackend blob. Quantization is a property of a tensor there, so loading a
// tensor dequantizes it, nodes compute in f32, and storing a result adds a fake quantize.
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

// Clamps a result. If the tensor is quantized, it also fake-quantizes it, unless it is `quantized` so
// already.
void lap_xnn_store(lap_xnn_values *values, size_t id, lap_typed_value result, float low, float high,
                   bool quantized);

// Whether both tensors have the same type, scale and zero point.
bool lap_xnn_share_quant_params(lap_xnn_values *values, size_t a, size_t b);

// Hands over the delegate's outputs.
void lap_xnn_give_outputs(lap_xnn_values *values);

#endif
