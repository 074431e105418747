// The fewest loops that visit the elements of a node's operands together.
#ifndef LAP_GRAPH_LOOP_NEST_H
#define LAP_GRAPH_LOOP_NEST_H

#include "graph/graph.h"

enum { LAP_NEST_OPERANDS = 4 }; // the output, and then up to three inputs

// Axis 0 is the innermost. There is always one, and those past `rank` have size 1.
typedef struct lap_loop_nest {
    int rank;
    size_t count; // the product of the sizes
    int64_t size[LAP_MAX_RANK];
    int64_t stride[LAP_NEST_OPERANDS][LAP_MAX_RANK];
} lap_loop_nest;

// A loop nest of one step, and how to add an axis outside those that it has. They are joined if they can be.
lap_loop_nest lap_nest_start(void);
void lap_nest_add(lap_loop_nest *nest, int64_t size, const int64_t strides[LAP_NEST_OPERANDS]);
#define LAP_NEST_ADD(nest, size, ...) lap_nest_add(nest, size, (int64_t[LAP_NEST_OPERANDS]){__VA_ARGS__})

// Covers all but the last `own` axes, in the order that the output lies in memory, joining axes where it can.
lap_loop_nest lap_nest_node(const lap_node *node, int own);

// Where step `index` of the loop nest is in an operand, counted from the operand's first element.
static inline int64_t lap_nest_offset(const lap_loop_nest *nest, int operand, size_t index) {
    if (nest->rank == 1) return (int64_t)index * nest->stride[operand][0]; // most need no slow division
    int64_t offset = 0;
    for (int axis = 0; axis < nest->rank; axis++) {
        offset += (int64_t)(index % (size_t)nest->size[axis]) * nest->stride[operand][axis];
        index /= (size_t)nest->size[axis];
    }
    return offset;
}

// How many steps from `first` on, and before `end`, lie along the innermost axis.
size_t lap_nest_run(const lap_loop_nest *nest, size_t first, size_t end);

// The offsets of those steps in an operand.
void lap_nest_list(const lap_loop_nest *nest, int operand, size_t first, size_t end, int64_t *offsets);

#endif
