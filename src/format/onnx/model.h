// Reads an ONNX model, which is a protocol buffer, into tables. import/onnx gives them their meaning.
#ifndef LAP_FORMAT_ONNX_H
#define LAP_FORMAT_ONNX_H

#include "base/cursor.h"
#include "base/list.h"
#include "format/checks.h"

enum {
    LAP_ONNX_MAX_PARTS = 1 << 21,  // nodes, attributes, tensors and mentions of values, all together
    LAP_ONNX_MAX_VALUES = 1 << 18, // different names of values
    LAP_ONNX_MAX_FUNCTIONS = 1024,
    LAP_ONNX_MAX_DEPTH = 16, // of graphs within graphs
};

// TensorProto.DataType
typedef enum lap_onnx_type {
    LAP_ONNX_UNDEFINED,
    LAP_ONNX_FLOAT,
    LAP_ONNX_UINT8,
    LAP_ONNX_INT8,
    LAP_ONNX_UINT16,
    LAP_ONNX_INT16,
    LAP_ONNX_INT32,
    LAP_ONNX_INT64,
    LAP_ONNX_STRING,
    LAP_ONNX_BOOL,
    LAP_ONNX_FLOAT16,
    LAP_ONNX_DOUBLE,
    LAP_ONNX_UINT32,
    LAP_ONNX_UINT64,
    LAP_ONNX_COMPLEX64,
    LAP_ONNX_COMPLEX128,
    LAP_ONNX_BFLOAT16,
    LAP_ONNX_FLOAT8E4M3FN,
    LAP_ONNX_FLOAT8E4M3FNUZ,
    LAP_ONNX_FLOAT8E5M2,
    LAP_ONNX_FLOAT8E5M2FNUZ,
    LAP_ONNX_UINT4,
    LAP_ONNX_INT4,
    LAP_ONNX_FLOAT4E2M1,
    LAP_ONNX_FLOAT8E8M0,
    LAP_ONNX_UINT2,
    LAP_ONNX_INT2,
    LAP_ONNX_UNKNOWN_TYPE, // any other number
} lap_onnx_type;

lap_onnx_type lap_onnx_type_of(int64_t number);
const char *lap_onnx_type_name(lap_onnx_type type);
// Of an element; 0 for a type that is not read. Elements of under 8 bits share bytes, the first lowest.
int lap_onnx_type_bits(lap_onnx_type type);

// A value's name, as its index among the model's names. 0 is the empty name, of an operand that is left out.
typedef uint32_t lap_onnx_id;

typedef struct lap_onnx_tensor {
    lap_onnx_id id;
    lap_onnx_type type;
    lap_shape shape;
    lap_region bytes; // exactly its elements, at any alignment
    // Of external data, for which `bytes` has only its size until someone maps that file.
    const char *location;
    uint64_t offset;
} lap_onnx_tensor;

// AttributeProto.AttributeType. No other kind is read.
typedef enum lap_onnx_attribute_kind {
    LAP_ONNX_REAL = 1,
    LAP_ONNX_INTEGER,
    LAP_ONNX_TEXT,
    LAP_ONNX_TENSOR,
    LAP_ONNX_GRAPH,
    LAP_ONNX_REALS,
    LAP_ONNX_INTEGERS,
    LAP_ONNX_TEXTS,
} lap_onnx_attribute_kind;

typedef struct lap_onnx_attribute {
    const char *name;
    const char *reference; // in a function: the attribute of the call that this stands for
    int kind;
    float real;
    int64_t integer;
    const char *text;
    const lap_onnx_tensor *tensor;
    const struct lap_onnx_graph *graph;
    const float *reals;
    const int64_t *integers;
    const char **texts;
    size_t count; // of the list that its kind names
} lap_onnx_attribute;

typedef struct lap_onnx_node {
    const char *op; // such as "Conv". Outside the default domain it starts with that: "com.microsoft.Gelu"
    const char *name;
    lap_onnx_id *inputs, *outputs;
    lap_onnx_attribute *attributes;
    size_t input_count, output_count, attribute_count;
} lap_onnx_node;

// An input or an output of a graph.
typedef struct lap_onnx_port {
    lap_onnx_id id;
    lap_onnx_type type; // undefined for anything but a tensor
    bool has_shape;
    lap_shape shape; // a symbolic size is negative
} lap_onnx_port;

typedef struct lap_onnx_graph {
    lap_onnx_node *nodes;
    lap_onnx_tensor *initializers;
    lap_onnx_port *inputs, *outputs;
    size_t node_count, initializer_count, input_count, output_count;
} lap_onnx_graph;

// An operator that the model defines itself.
typedef struct lap_onnx_function {
    lap_onnx_node signature; // its name as `op`, and the defaults of its attributes
    lap_onnx_graph body;
} lap_onnx_function;

typedef struct lap_onnx_property {
    const char *key, *value;
} lap_onnx_property;

// A zeroed one is empty.
typedef struct lap_onnx_model {
    int64_t opset; // of the default domain; 0 if it has none
    lap_onnx_graph graph;
    lap_onnx_function *functions;
    lap_onnx_property *metadata;
    const char **names; // by id
    size_t function_count, metadata_count, name_count;
    LAP_LIST(lap_onnx_tensor *) external; // the tensors with a location
} lap_onnx_model;

// ONNX has no magic number, so this looks for a model's fields, from its version up to its graph.
bool lap_onnx_has_magic(lap_region file);

// The tables live in the arena, and point into the file. Free the model also after a failure.
lap_status lap_onnx_read(lap_arena *arena, lap_region file, lap_onnx_model *model, lap_error *error);
void lap_onnx_free(lap_onnx_model *model);

// These give NULL if there is none.
const lap_onnx_attribute *lap_onnx_find_attribute(const lap_onnx_node *node, const char *name);
const lap_onnx_function *lap_onnx_find_function(const lap_onnx_model *model, const char *op);
const char *lap_onnx_find_metadata(const lap_onnx_model *model, const char *key);

#endif
