// Reads a LiteRT (TensorFlow Lite) model, which is a FlatBuffer, into tables. Every index in them is checked.
// Names and data stay in the file.
#ifndef LAP_FORMAT_TFLITE_MODEL_H
#define LAP_FORMAT_TFLITE_MODEL_H

#include "base/arena.h"
#include "base/error.h"
#include "format/flatbuffer.h"
#include "tensor/tensor.h"

enum {
    LAP_TFLITE_MAX_ITEMS = 1 << 20, // of tensors, and of operators, in all subgraphs together
    LAP_TFLITE_MAX_SUBGRAPHS = 1 << 14,
    LAP_TFLITE_MAX_CODES = 1 << 12, // kinds of operator
    LAP_TFLITE_MAX_SIGNATURES = 256,
    LAP_TFLITE_MAX_OPERANDS = 1 << 12, // inputs, and outputs, of an operator
    LAP_TFLITE_MAX_PORTS = 1 << 10,    // the same of a subgraph
};

// The schema's element types that Lapilli computes with.
typedef enum lap_tflite_type {
    LAP_TFLITE_F32 = 0,
    LAP_TFLITE_F16 = 1,
    LAP_TFLITE_I32 = 2,
    LAP_TFLITE_U8 = 3,
    LAP_TFLITE_I64 = 4,
    LAP_TFLITE_BOOL = 6,
    LAP_TFLITE_I16 = 7,
    LAP_TFLITE_COMPLEX = 8,
    LAP_TFLITE_I8 = 9,
    LAP_TFLITE_F64 = 10,
    LAP_TFLITE_RESOURCE = 13,
    LAP_TFLITE_I4 = 17,
    LAP_TFLITE_BF16 = 18,
    LAP_TFLITE_I2 = 19,
} lap_tflite_type;

// An element stands for (element - zero point) * scale.
typedef struct lap_tflite_quant {
    size_t count; // of scales: 0 if there are none, and otherwise 1 or one for each index of `axis`
    float scale;  // the first
    int64_t zero_point;
    lap_region scales, zero_points; // all of them, as f32 and i64; no zero points if all are 0
    int64_t axis;
    // If this is not 0, each run of so many elements has a scale of its own, in the tensor `block_scales`.
    int64_t block;
    size_t block_scales;
} lap_tflite_quant;

typedef struct lap_tflite_tensor {
    const char *name;
    lap_tflite_type type; // or another of the schema's
    lap_shape shape;
    unsigned dynamic_axes; // as bits; `shape` has the sizes that the model was converted with
    bool is_variable;      // operators write to it, and it keeps its contents between runs
    lap_region data;       // of a constant
    lap_tflite_quant quant;
    size_t sparsity;         // where that table is in the FlatBuffer; 0 if the tensor is dense
    const char *unsupported; // what these tables cannot say of it, if anything
} lap_tflite_tensor;

enum { LAP_TFLITE_ABSENT = -1 }; // an operator's input that is left out

typedef struct lap_tflite_indices {
    const int32_t *items;
    size_t count;
} lap_tflite_indices;

// A kind of operator.
typedef struct lap_tflite_code {
    const char *name; // the schema's, such as "CONV_2D", or a custom operator's own
    bool is_custom;
} lap_tflite_code;

// The schema has two unions of options. The types of the second are counted from here.
enum { LAP_TFLITE_SECOND_UNION = 256 };

typedef struct lap_tflite_operator {
    size_t code;
    lap_tflite_indices inputs, outputs;
    int options_type;
    size_t options; // where that table is in the FlatBuffer
    lap_region custom_options;
} lap_tflite_operator;

typedef struct lap_tflite_subgraph {
    const char *name;
    const lap_tflite_tensor *tensors;
    const lap_tflite_operator *operators; // in running order
    size_t tensor_count, operator_count;
    lap_tflite_indices inputs, outputs;
} lap_tflite_subgraph;

// A subgraph that callers may run.
typedef struct lap_tflite_signature {
    const char *name;
    const lap_tflite_subgraph *subgraph;
    const char **input_names, **output_names; // in the subgraph's order; NULL for one that it does not name
} lap_tflite_signature;

typedef struct lap_tflite {
    lap_region file;
    const lap_tflite_code *codes;
    const lap_tflite_subgraph *subgraphs; // at least one
    const lap_tflite_signature *signatures;
    size_t code_count, subgraph_count, signature_count;
    lap_region metadata; // for format/tflite/metadata.h; empty if there is none
} lap_tflite;

bool lap_tflite_has_magic(lap_region file);

// The tables live in `arena`.
lap_status lap_tflite_parse(lap_arena *arena, lap_region file, lap_tflite *model, lap_error *error);

// The table at a place that the model's tables name. Reading marks `flat`, so each thread has its own.
lap_flat_table lap_tflite_table(const lap_tflite *model, lap_flat *flat, size_t at);

static inline bool lap_tflite_is_constant(const lap_tflite_tensor *tensor) {
    return tensor->data.size || tensor->sparsity;
}

#endif
