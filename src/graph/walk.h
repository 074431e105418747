// The fewest loops that visit the elements of a node's operands together.
#ifndef LAP_GRAPH_WALK_H
#define LAP_GRAPH_WALK_H

#include "graph/graph.h"

enum { LAP_WALK_OPERANDS = LAP_MAX_INPUTS }; // the output, and then up to three inputs

// Axis 0 is the innermost. There is always one, and those past `rank` have size 1.
typedef struct lap_walk {
    int rank;
    size_t count; // the product of the sizes
    int64_t size[LAP_MAX_RANK];
    int64_t stride[LAP_WALK_OPERANDS][LAP_MAX_RANK];
} lap_walk;

// A walk of one step, and how to add an axis outside those that it has. They are joined if they can be.
lap_walk lap_walk_start(void);
void lap_walk_add(lap_walk *walk, int64_t size, const int64_t strides[LAP_WALK_OPERANDS]);
#define LAP_WALK_ADD(walk, size, ...) lap_walk_add(walk, size, (int64_t[LAP_WALK_OPERANDS]){__VA_ARGS__})

// Covers all but the last `own` axes, in the order that the output lies in memory, joining axes where it can.
lap_walk lap_walk_node(const lap_node *node, int own);

// Where step `index` of the walk is in an operand, counted from the operand's first element.
static inline int64_t lap_walk_offset(const lap_walk *walk, int operand, size_t index) {
    int64_t offset = 0;
    for (int axis = 0; axis < walk->rank; axis++) {
        offset += (int64_t)(index % (size_t)walk->size[axis]) * walk->stride[operand][axis];
        index /= (size_t)walk->size[axis];
    }
    return offset;
}

#endif
