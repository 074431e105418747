#include "compile/patterns/trace.h"

#include "graph/loop_nest.h"

// Bounds on the work that one question may cost.
enum { MOST_STEPS = 16, MOST_DEPTH = 6 };

// Splits a distance in the output's memory into steps along the loop nest's axes.
static bool find_steps(const lap_loop_nest *nest, int64_t distance, int64_t *steps) {
    if (distance < 0) return false;
    for (int axis = nest->rank - 1; axis >= 0; axis--) {
        int64_t stride = nest->stride[0][axis];
        steps[axis] = stride ? distance / stride : 0;
        distance -= steps[axis] * stride;
        if (steps[axis] >= nest->size[axis]) return false;
    }
    return distance == 0;
}

static int64_t distance_in(const lap_loop_nest *nest, int input, const int64_t *steps) {
    int64_t distance = 0;
    for (int axis = 0; axis < nest->rank; axis++) distance += steps[axis] * nest->stride[1 + input][axis];
    return distance;
}

// Finds the views of an elementwise node's inputs that lie behind a view of its output. False if the node did
// not write all of it, or if strides cannot describe them.
static bool find_inputs(const lap_node *node, const lap_value *view, lap_value *inputs) {
    lap_loop_nest nest = lap_nest_node(node, 0);
    int64_t indices[LAP_MAX_RANK], steps[LAP_MAX_RANK];
    if (!find_steps(&nest, view->offset - node->output.offset, indices)) return false;
    for (int i = 0; i < node->input_count; i++) {
        const lap_value *x = &node->inputs[i];
        inputs[i] =
            (lap_value){x->storage, x->type, view->shape, {0}, x->offset + distance_in(&nest, i, indices)};
    }
    for (int own = 0; own < view->shape.rank; own++) {
        if (view->shape.size[own] == 1) continue;
        if (!find_steps(&nest, view->stride[own], steps)) return false;
        for (int i = 0; i < node->input_count; i++) inputs[i].stride[own] = distance_in(&nest, i, steps);
        for (int axis = 0; axis < nest.rank; axis++) {
            indices[axis] += steps[axis] * (view->shape.size[own] - 1);
            if (indices[axis] >= nest.size[axis]) return false;
        }
    }
    return true;
}

static bool find_gathered(const lap_node *node, const lap_value *view, lap_value *inputs) {
    lap_node lines = *node; // every element comes from the start of its line
    int last = node->output.shape.rank - 1, rank = view->shape.rank;
    lines.inputs[0].stride[last] = 0;
    if (rank == LAP_MAX_RANK || !find_inputs(&lines, view, inputs)) return false;
    inputs[0].shape.size[inputs[0].shape.rank++] = node->inputs[0].shape.size[last];
    inputs[0].stride[rank] = node->inputs[0].stride[last];
    return true;
}

static bool wrote(const lap_node *node, const lap_value *view, lap_value *inputs) {
    if (node->op == LAP_OP_MAP || node->op == LAP_OP_SOFTMAX) return find_inputs(node, view, inputs);
    return node->op == LAP_OP_GATHER ? find_gathered(node, view, inputs) : lap_fills_storage(node);
}

// Whether each element of a temporary is written once, before anything reads it.
static bool is_written_once(const lap_storage *storage, const lap_usage *use) {
    if (storage->kind != LAP_TEMPORARY || storage->is_input || use->writes == 0 ||
        use->writes > LAP_KNOWN_WRITERS || (use->first_reader && use->first_reader <= use->writer))
        return false;
    size_t bytes = 0;
    for (size_t i = 0; i < use->writes; i++) {
        const lap_value *part = &use->first_writers[i]->output;
        bytes += lap_type_bytes(part->type, lap_shape_elements(&part->shape));
    }
    return bytes == storage->bytes;
}

lap_origin lap_trace_step(const lap_usage *usages, const lap_value *view) {
    const lap_usage *use = &usages[view->storage->id];
    lap_origin origin = {.view = *view};
    if (lap_shape_elements(&view->shape) == 0 || !is_written_once(view->storage, use)) return origin;
    for (size_t i = 0; i < use->writes && !origin.node; i++) {
        const lap_node *writer = use->first_writers[i];
        if (lap_reads_settled_values(usages, writer) && wrote(writer, view, origin.inputs))
            origin.node = writer;
    }
    return origin;
}

bool lap_comes_from(const lap_origin *origin, lap_op op) {
    return origin->node && origin->node->op == op;
}

bool lap_comes_from_map(const lap_origin *origin, lap_function function) {
    return origin->node && origin->node->op == LAP_OP_MAP && origin->node->function == function;
}

lap_origin lap_trace(const lap_usage *usages, const lap_value *view) {
    lap_origin origin = lap_trace_step(usages, view);
    for (int i = 0; i < MOST_STEPS && lap_comes_from_map(&origin, LAP_FN_COPY); i++) {
        lap_value source = origin.inputs[0];
        if (!source.storage) break;
        origin = lap_trace_step(usages, &source);
    }
    return origin;
}

// Whether the origin is input `*side` times `*times`, plus `*plus`.
static bool is_affine(const lap_usage *usages, const lap_origin *origin, int *side, double *times,
                      double *plus) {
    if (!lap_comes_from(origin, LAP_OP_MAP) || origin->view.type != LAP_F32) return false;
    const lap_node *node = origin->node;
    *side = 0;
    *times = node->function == LAP_FN_NEG ? -1 : node->function == LAP_FN_AFFINE ? node->alpha : 1;
    *plus = node->function == LAP_FN_AFFINE ? node->beta : 0;
    if (node->function == LAP_FN_NEG || node->function == LAP_FN_AFFINE) return true;
    if (node->function == LAP_FN_DIV && lap_is_number(usages, &origin->inputs[1], times) && *times != 0) {
        *times = 1 / *times;
        return true;
    }
    for (; *side < 2 && (node->function == LAP_FN_ADD || node->function == LAP_FN_MUL); ++*side)
        if (lap_is_number(usages, &origin->inputs[1 - *side], node->function == LAP_FN_ADD ? plus : times))
            return true;
    return false;
}

lap_origin lap_trace_affine(const lap_usage *usages, const lap_value *view, float *scale, float *shift) {
    lap_origin origin = lap_trace(usages, view);
    *scale = 1;
    *shift = 0;
    double times, plus;
    for (int i = 0, side; i < MOST_STEPS && is_affine(usages, &origin, &side, &times, &plus); i++) {
        *shift += *scale * (float)plus;
        *scale *= (float)times;
        lap_value source = origin.inputs[side];
        origin = lap_trace(usages, &source);
    }
    return origin;
}

bool lap_has_data(const lap_value *view) {
    const lap_storage *storage = view->storage;
    return storage->kind == LAP_CONSTANT && storage->constant.data &&
           (view->type == LAP_F32 || view->type == LAP_I32);
}

double lap_data_at(const lap_value *view, int64_t offset) {
    const void *data = view->storage->constant.data;
    offset += view->offset;
    return view->type == LAP_F32 ? (double)((const float *)data)[offset]
                                 : (double)((const int32_t *)data)[offset];
}

lap_value lap_unbroadcast(lap_value view) {
    for (int axis = 0; axis < view.shape.rank; axis++)
        if (view.stride[axis] == 0) view.shape.size[axis] = 1;
    return view;
}

static bool same_data(const lap_value *a, const lap_value *b) {
    lap_node pair = {.output = *a, .inputs = {*b}, .input_count = 1};
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->stride[axis] == 0 && b->stride[axis] == 0) pair.output.shape.size[axis] = 1;
    lap_loop_nest nest = lap_nest_node(&pair, 0);
    for (size_t i = 0; i < nest.count; i++)
        if (lap_data_at(a, lap_nest_offset(&nest, 0, i)) != lap_data_at(b, lap_nest_offset(&nest, 1, i)))
            return false;
    return true;
}

bool lap_is_number(const lap_usage *usages, const lap_value *view, double *number) {
    lap_value all = lap_trace(usages, view).view;
    lap_value first = {all.storage, all.type, all.shape, {0}, all.offset};
    if (!lap_has_data(&all) || !same_data(&all, &first)) return false;
    *number = lap_data_at(&first, 0);
    return true;
}

static bool same_work(const lap_node *a, const lap_node *b) {
    if (!a || !b || a->op != b->op) return false;
    if (a->op == LAP_OP_MAP) return a->function == b->function && a->alpha == b->alpha && a->beta == b->beta;
    return a->op == LAP_OP_GATHER;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static bool same_numbers(const lap_usage *usages, const lap_value *a, const lap_value *b, int depth) {
    if (a->type != b->type || !lap_shape_equal(&a->shape, &b->shape)) return false;
    lap_origin one = lap_trace(usages, a), other = lap_trace(usages, b);
    if (lap_value_is_same(&one.view, &other.view)) return true;
    if (lap_has_data(&one.view) && lap_has_data(&other.view)) return same_data(&one.view, &other.view);
    if (depth == MOST_DEPTH || !same_work(one.node, other.node)) return false;
    for (int i = one.node->input_count - 1; i >= 0; i--)
        if (!same_numbers(usages, &one.inputs[i], &other.inputs[i], depth + 1)) return false;
    return true;
}

bool lap_same_numbers(const lap_usage *usages, const lap_value *a, const lap_value *b) {
    return same_numbers(usages, a, b, 0);
}
