// What the lowering of an ONNX operator is given. Its lap_call has the node's inputs as arguments, with none
// for those that are left out, and the first one's dtype in `dtypes[0]`. These functions add the node's
// attributes, and take its results.
#ifndef LAP_IMPORT_ONNX_NODE_H
#define LAP_IMPORT_ONNX_NODE_H

#include "import/core/importer.h"
#include "import/onnx/program.h"
#include "import/onnx/types.h"
#include "import/ops/aten/common.h"

// A row in a table of ONNX's operators.
typedef struct lap_onnx_operator {
    const char *name;
    void (*lower)(lap_call *call);
    // All that a node may have, with spaces between. "mode=a|b" allows only those values, of which the first
    // is the default. A model with any other is refused as it is opened.
    const char *attributes;
    const char *target; // for a lowering that serves several rows: the operator that it calls
    int variant;
    bool takes_codes; // each quantized input is followed by its scale and zero point
    bool gives_codes; // the result's scale and zero point are the inputs from `variant` on
    bool moves_codes; // its results are elements of its first input, and so are quantized as that is
} lap_onnx_operator;

// A tensor, or a sequence of them as a list.
typedef struct lap_onnx_value {
    lap_arg arg;
    lap_onnx_type type; // undefined for no value
    // Of codes that were quantized with a constant scale and zero point; otherwise 0.
    float scale;
    int32_t zero_point;
} lap_onnx_value;

typedef struct lap_onnx_call {
    lap_call call;
    struct lap_onnx_frame *frame;
    const lap_onnx_program *program;
    const lap_onnx_node *node;
    const lap_onnx_operator *op;
    const lap_onnx_value *inputs; // one for each argument
    lap_onnx_value *outputs;
    size_t output_count, given;
    lap_onnx_type type;   // of its results; at first, that of its first input
    lap_onnx_value codes; // with `moves_codes`: what its first input has been dequantized from, if anything
    bool is_inner;        // its node is in a function or an inner graph, where a name may hide another
    size_t first_node;    // of the graph, among those that it has added
} lap_onnx_call;

static inline lap_onnx_call *lap_onnx_call_of(lap_call *call) {
    return (lap_onnx_call *)call;
}

static inline int64_t lap_onnx_opset(lap_call *call) {
    return lap_onnx_call_of(call)->program->model.opset;
}

// Runs the lowering of a call that has its operator, inputs and room for its outputs.
void lap_onnx_run(lap_onnx_call *onnx);

// Inputs.
lap_onnx_type lap_onnx_input_type(lap_call *call, size_t index); // undefined if it is left out
lap_arg lap_onnx_input(lap_call *call, size_t index);
lap_shape lap_onnx_input_shape(lap_call *call, size_t index);
// A value that is known at import time as a stored constant, which quantized weights must be. Otherwise `x`.
lap_arg lap_onnx_stored(lap_call *call, lap_arg x);

// Attributes. One of another kind fails the call.
const lap_onnx_attribute *lap_onnx_attribute_of(lap_call *call, const char *name, int kind); // or NULL
int64_t lap_onnx_integer(lap_call *call, const char *name, int64_t fallback);
double lap_onnx_real(lap_call *call, const char *name, double fallback);
int lap_onnx_axis(lap_call *call, int64_t fallback, int rank); // "axis"
// The place of its value among those that the operator's row lists.
int lap_onnx_choice(lap_call *call, const char *name);
// The same for one text. -1 if the row has no such attribute or value, and 0 if it allows any value.
int lap_onnx_find_choice(const lap_onnx_operator *op, const char *name, const char *value);

// Settings that were attributes in early opsets and are inputs in later ones. These read whichever is there,
// and are empty if neither is. Either may be ruled out, by NULL or by LAP_NO_INPUT.
#define LAP_NO_INPUT SIZE_MAX
typedef struct lap_onnx_list {
    const int64_t *items;
    size_t count;
} lap_onnx_list;
lap_onnx_list lap_onnx_integers(lap_call *call, const char *name, size_t index);
lap_shape lap_onnx_shape(lap_call *call, const char *name, size_t index); // of at most LAP_MAX_RANK
const float *lap_onnx_reals(lap_call *call, const char *name, size_t index, size_t *count);

// Results, in order. The node may want fewer than are given.
void lap_onnx_set_type(lap_call *call, lap_onnx_type type);
void lap_onnx_give(lap_call *call, lap_arg result);            // converts it to the call's type
void lap_onnx_give_computed(lap_call *call, lap_value result); // likewise
void lap_onnx_give_moved(lap_call *call, lap_value result);    // which holds only numbers of that type
void lap_onnx_give_as(lap_call *call, lap_onnx_type type, lap_arg result); // which is of `type` already
void lap_onnx_give_value(lap_call *call, lap_onnx_value result);
bool lap_onnx_wants(lap_call *call, size_t output);
// What the model does with the first result.
const lap_onnx_usage *lap_onnx_result_usage(lap_call *call);

// Calls a shared lowering. Its first result is of `dtype`, and the others of `rest`.
lap_call lap_onnx_shared(lap_call *call, const char *name, lap_dtype dtype, lap_dtype rest,
                         const lap_arg *args, size_t count);
#define LAP_ARGS(...) (lap_arg[]){__VA_ARGS__}, sizeof((lap_arg[]){__VA_ARGS__}) / sizeof(lap_arg)
// The first result alone, of this dtype or of the call's.
#define LAP_SHARED_AS(call, dtype, name, ...) \
    lap_onnx_shared(call, name, dtype, dtype, LAP_ARGS(__VA_ARGS__)).results[0]
#define LAP_SHARED(call, name, ...) LAP_SHARED_AS(call, (call)->dtypes[0], name, __VA_ARGS__)

// Views that keep a stored constant stored.
lap_arg lap_onnx_reshaped(lap_call *call, lap_arg x, lap_shape shape);
lap_arg lap_onnx_transposed(lap_call *call, lap_arg x, int axis_a, int axis_b);

#endif
