// The kinds of node in an XnnpackBackend blob, each as ATen operators.
#ifndef LAP_IMPORT_XNNPACK_NODES_H
#define LAP_IMPORT_XNNPACK_NODES_H

#include "import/executorch/blob.h"

typedef struct lap_xnn_node {
    lap_call call; // its arguments are the input tensors, and its results the outputs
    const struct lap_xnn_kind *kind;
    lap_flat_table fields;
} lap_xnn_node;

enum { LAP_XNN_MAX_INPUTS = 5 };

typedef struct lap_xnn_kind {
    const char *name;
    void (*lower)(lap_xnn_node *node);
    const char *aten; // for lowerings that several kinds share
    // Which fields have the ids of its tensors. The ids of several outputs follow one another.
    struct {
        int input_count, inputs[LAP_XNN_MAX_INPUTS], output;
    } ids;
    bool selects; // each element of its result is one of its inputs'
} lap_xnn_kind;

// By its place in the schema's union, from 1. NULL if it is unknown.
const lap_xnn_kind *lap_xnn_find_kind(size_t number);

#endif
