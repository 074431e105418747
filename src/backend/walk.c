#include "backend/walk.h"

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

static bool continues(const lap_walk *walk, const lap_node *node, int axis) {
    int last = walk->rank - 1;
    for (int i = 0; last >= 0 && i <= node->input_count; i++)
        if (operand(node, i)->stride[axis] != walk->stride[i][last] * walk->size[last]) return false;
    return last >= 0;
}

lap_walk lap_walk_node(const lap_node *node, int own) {
    lap_walk walk = {.count = 1};
    for (int axis = 0; axis < LAP_MAX_RANK; axis++) walk.size[axis] = 1;
    unsigned done = 0;
    for (int axis; (axis = innermost(&node->output, node->output.shape.rank - own, done)) >= 0;
         done |= 1U << axis) {
        if (!continues(&walk, node, axis)) {
            for (int i = 0; i <= node->input_count; i++)
                walk.stride[i][walk.rank] = operand(node, i)->stride[axis];
            walk.rank++;
        }
        walk.size[walk.rank - 1] *= node->output.shape.size[axis];
        walk.count *= (size_t)node->output.shape.size[axis];
    }
    if (walk.rank == 0) walk.rank = 1;
    return walk;
}
