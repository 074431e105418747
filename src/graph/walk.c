#include "graph/walk.h"

static const lap_value *operand(const lap_node *node, int index) {
    return index == 0 ? &node->output : &node->inputs[index - 1];
}

// The axis with the output's smallest stride among those that are left, or -1.
static int innermost(const lap_value *output, int rank, unsigned done) {
    int best = -1;
    for (int axis = 0; axis < rank; axis++)
        if (!(done >> axis & 1) && output->shape.size[axis] > 1 &&
            (best < 0 || output->stride[axis] < output->stride[best]))
            best = axis;
    return best;
}

static bool continues(const lap_walk *walk, const int64_t *strides) {
    int last = walk->rank - 1;
    for (int i = 0; i < LAP_WALK_OPERANDS; i++)
        if (strides[i] != walk->stride[i][last] * walk->size[last]) return false;
    return true;
}

lap_walk lap_walk_start(void) {
    lap_walk walk = {.rank = 1, .count = 1};
    for (int axis = 0; axis < LAP_MAX_RANK; axis++) walk.size[axis] = 1;
    return walk;
}

void lap_walk_add(lap_walk *walk, int64_t size, const int64_t strides[LAP_WALK_OPERANDS]) {
    if (size == 1) return;
    if (walk->count == 1 || !continues(walk, strides)) {
        walk->rank += walk->count != 1;
        for (int i = 0; i < LAP_WALK_OPERANDS; i++) walk->stride[i][walk->rank - 1] = strides[i];
    }
    walk->size[walk->rank - 1] *= size;
    walk->count *= (size_t)size;
}

lap_walk lap_walk_node(const lap_node *node, int own) {
    lap_walk walk = lap_walk_start();
    unsigned done = 0;
    for (int axis; (axis = innermost(&node->output, node->output.shape.rank - own, done)) >= 0;
         done |= 1U << axis) {
        int64_t strides[LAP_WALK_OPERANDS] = {0};
        for (int i = 0; i <= node->input_count; i++) strides[i] = operand(node, i)->stride[axis];
        lap_walk_add(&walk, node->output.shape.size[axis], strides);
    }
    return walk;
}
