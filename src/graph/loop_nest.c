#include "graph/loop_nest.h"

#include "base/arith.h"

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

static bool continues(const lap_loop_nest *nest, const int64_t *strides) {
    int last = nest->rank - 1;
    for (int i = 0; i < LAP_NEST_OPERANDS; i++)
        if (strides[i] != nest->stride[i][last] * nest->size[last]) return false;
    return true;
}

lap_loop_nest lap_nest_start(void) {
    lap_loop_nest nest = {.rank = 1, .count = 1};
    for (int axis = 0; axis < LAP_MAX_RANK; axis++) nest.size[axis] = 1;
    return nest;
}

void lap_nest_add(lap_loop_nest *nest, int64_t size, const int64_t strides[LAP_NEST_OPERANDS]) {
    if (size == 1) return;
    if (nest->count == 1 || !continues(nest, strides)) {
        nest->rank += nest->count != 1;
        for (int i = 0; i < LAP_NEST_OPERANDS; i++) nest->stride[i][nest->rank - 1] = strides[i];
    }
    nest->size[nest->rank - 1] *= size;
    nest->count *= (size_t)size;
}

lap_loop_nest lap_nest_node(const lap_node *node, int own) {
    lap_loop_nest nest = lap_nest_start();
    unsigned done = 0;
    for (int axis; (axis = innermost(&node->output, node->output.shape.rank - own, done)) >= 0;
         done |= 1U << axis) {
        int64_t strides[LAP_NEST_OPERANDS] = {0};
        for (int i = 0; i <= node->input_count; i++) strides[i] = operand(node, i)->stride[axis];
        lap_nest_add(&nest, node->output.shape.size[axis], strides);
    }
    return nest;
}

size_t lap_nest_run(const lap_loop_nest *nest, size_t first, size_t end) {
    if (nest->rank == 1) return end - first;
    return LAP_MIN((size_t)nest->size[0] - first % (size_t)nest->size[0], end - first);
}

void lap_nest_list(const lap_loop_nest *nest, int operand, size_t first, size_t end, int64_t *offsets) {
    for (size_t run; first < end; first += run) {
        int64_t offset = lap_nest_offset(nest, operand, first), stride = nest->stride[operand][0];
        run = lap_nest_run(nest, first, end);
        for (size_t i = 0; i < run; i++, offset += stride) *offsets++ = offset;
    }
}
