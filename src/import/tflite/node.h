// One operator of a subgraph, as its lowering sees it. A lowering translates the operator into calls of the
// shared ones, and follows their rules (see import/core/lowering.h).
//
// A comment such as "(x, axes)" above a lowering lists its inputs. Options are named by their place in the
// operator's table in LiteRT's schema.
#ifndef LAP_IMPORT_TFLITE_NODE_H
#define LAP_IMPORT_TFLITE_NODE_H

#include "import/ops/aten/common.h"
#include "import/tflite/tensors.h"

typedef struct lap_tfl_node lap_tfl_node;

// What an operator does with quantized tensors.
typedef enum lap_tfl_role {
    LAP_TFL_COMPUTES, // on their numbers, and its results are rounded
    LAP_TFL_MOVES,    // their codes. Where all have the same parameters, it moves their numbers instead
    LAP_TFL_JOINS,    // moves them where all have the same parameters, and otherwise computes
    LAP_TFL_RAW,      // takes and gives their elements
} lap_tfl_role;

// A row in a table of lowerings.
typedef struct lap_tfl_kind {
    const char *name;
    void (*lower)(lap_tfl_node *node);
    lap_tfl_role role;
    int options;      // the type of its options in the schema's union
    const char *aten; // for a lowering that serves several rows
    int activation;   // the option that holds its fused activation, plus 1
    bool is_custom;
    bool has_complex; // it takes or gives complex tensors. One that moves elements does so anyway
} lap_tfl_kind;

#define LAP_TFL_FUSED(option) .activation = ((option) + 1)

struct lap_tfl_node {
    lap_call call; // has the inputs
    const lap_tfl_kind *kind;
    const lap_tflite_operator *op;
    lap_tfl_tensors *tensors;
    struct lap_tfl_run *run; // see import/tflite/interpreter.h
    lap_flat_table options;
    lap_dtype dtype;   // in which its first result is computed
    float low, high;   // its results are clamped to these
    bool on_elements;  // and not on numbers
    bool is_exact;     // its results need no rounding
    bool is_imaginary; // it takes and gives that part of complex tensors
    size_t given;      // results so far
};

// Lowers a shared operator whose result has the node's dtype, and gives its value.
#define LAP_TFL_ATEN(node, name, ...) LAP_LOWER(&(node)->call, name, (node)->dtype, __VA_ARGS__).value

// Inputs. Floats of 16 bits become float32.
lap_arg lap_tfl_input(lap_tfl_node *node, size_t index);
lap_value lap_tfl_value(lap_tfl_node *node, size_t index);
// What the file declares. An input that is left out is a float32 scalar.
const lap_tflite_tensor *lap_tfl_declared_input(const lap_tfl_node *node, size_t index);
const lap_tflite_tensor *lap_tfl_declared_output(const lap_tfl_node *node, size_t index);

// The elements of an input of integers, until the import ends. There are none after a failure.
typedef struct lap_tfl_list {
    const int64_t *items;
    size_t count;
} lap_tfl_list;
lap_tfl_list lap_tfl_integers(lap_tfl_node *node, size_t index);
// The same for at most LAP_MAX_RANK of them, as lap_integers_arg gives them.
lap_shape lap_tfl_sizes(lap_tfl_node *node, size_t index);

// A layer's weight, which stays as its file stores it, and the bias of the products of `weight` and `input`.
lap_arg lap_tfl_weight(lap_tfl_node *node, size_t index, size_t input);
lap_arg lap_tfl_bias(lap_tfl_node *node, size_t index, size_t input, size_t weight);

// Options, which are 0 if they are absent.
int64_t lap_tfl_int(lap_tfl_node *node, int option);
int lap_tfl_byte(lap_tfl_node *node, int option); // a bool or an enumeration
float lap_tfl_float(lap_tfl_node *node, int option);
lap_shape lap_tfl_ints(lap_tfl_node *node, int option);

// Sets `low` and `high` to the range of one of the schema's activations.
enum { LAP_TFL_NO_ACTIVATION, LAP_TFL_RELU, LAP_TFL_RELU_1, LAP_TFL_RELU_6, LAP_TFL_TANH };
void lap_tfl_fuse(lap_tfl_node *node, int activation);

// A value as an argument of the node's dtype.
lap_arg lap_tfl_arg(const lap_tfl_node *node, lap_value value);
// Integers as an i32 constant.
lap_value lap_tfl_constant(lap_tfl_node *node, lap_shape integers);
// Zeros that nodes may write to.
lap_value lap_tfl_zeros(lap_call *call, lap_type type, lap_shape shape);

// These set the next result. The first clamps and rounds it, and the second takes it as it is.
void lap_tfl_give(lap_tfl_node *node, lap_value value);
void lap_tfl_pass(lap_tfl_node *node, lap_arg result);

#endif
