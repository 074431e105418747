// Fusion groups: the nodes that one kernel computes.
#ifndef LAP_BACKEND_GROUP_H
#define LAP_BACKEND_GROUP_H

#include "graph/graph.h"

enum {
    LAP_MAX_EPILOGUES = 9,
    LAP_MAX_GROUP_NODES = LAP_MAX_EPILOGUES + 2,
    LAP_MAX_GROUP_INPUTS = LAP_MAX_GROUP_NODES * LAP_MAX_INPUTS,
};

// A group lists its nodes and replaces none: it means what running them one by one, in this order, does. Only
// the last node's result reaches memory. Any operator may stand in any place, and each back end says which
// groups it has a kernel for.
typedef union lap_group {
    struct {
        const lap_node *prologue; // gives main's first input; may be NULL
        const lap_node *main;
        const lap_node *epilogues[LAP_MAX_EPILOGUES + 1]; // ends with NULL
    };
    const lap_node *slots[LAP_MAX_GROUP_NODES + 1]; // the same, as one list
} lap_group;

// All its nodes in running order, and then NULL.
static inline const lap_node *const *lap_group_nodes(const lap_group *group) {
    return group->slots + !group->prologue;
}

// Whether the group is its main node and nothing else.
static inline bool lap_group_is_single(const lap_group *group) {
    return !group->prologue && !group->epilogues[0];
}

// The first epilogue with this operator, or NULL.
static inline const lap_node *lap_group_epilogue(const lap_group *group, lap_op op) {
    const lap_node *const *node = group->epilogues;
    while (*node && (*node)->op != op) node++;
    return *node;
}

// Appends an epilogue. False if the list is full.
bool lap_group_append(lap_group *group, const lap_node *epilogue);

// What a group reads and writes in memory. Values that pass between its nodes are not among them.
size_t lap_group_inputs(const lap_group *group, const lap_value *inputs[LAP_MAX_GROUP_INPUTS]);
const lap_value *lap_group_output(const lap_group *group);

// Both: its inputs, then its output.
typedef struct lap_operands {
    const lap_value *values[LAP_MAX_GROUP_INPUTS + 1];
    size_t count;
} lap_operands;
lap_operands lap_group_operands(const lap_group *group);

// What the first epilogue adds to main's result, or NULL if it is no addition.
const lap_value *lap_group_residual(const lap_group *group);

// "rms_norm+linear"
typedef struct lap_group_text {
    char text[128];
} lap_group_text;
lap_group_text lap_group_print(const lap_group *group);

#endif
