#include "compile/patterns/causal.h"

enum { MOST_STEPS = 8 };

// Element (i, j) is position + i * step[0] + j * step[1].
typedef struct ramp {
    lap_position position;
    int64_t step[2];
} ramp;

static double data_at(const lap_value *view, int64_t row, int64_t column) {
    return lap_data_at(view, row * view->stride[0] + column * view->stride[1]);
}

static bool add_constant(ramp *sum, const lap_value *view) {
    lap_value x = lap_unbroadcast(*view);
    int64_t first = (int64_t)data_at(&x, 0, 0), step[2];
    for (int axis = 0; axis < 2; axis++) {
        step[axis] = x.shape.size[axis] > 1 ? (int64_t)lap_data_at(&x, x.stride[axis]) - first : 0;
        if (step[axis] < 0 || step[axis] > 1) return false;
        sum->step[axis] += step[axis];
    }
    for (int64_t i = 0; i < x.shape.size[0]; i++)
        for (int64_t j = 0; j < x.shape.size[1]; j++)
            if ((int64_t)data_at(&x, i, j) != first + i * step[0] + j * step[1]) return false;
    sum->position.base += first;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static bool add_ramp(const lap_usage *usages, ramp *sum, const lap_value *view, int depth) {
    if (view->type != LAP_I32) return false;
    lap_origin origin = lap_trace(usages, view);
    if (lap_has_data(&origin.view)) return add_constant(sum, &origin.view);
    if (depth < MOST_STEPS && lap_comes_from_map(&origin, LAP_FN_ADD))
        return add_ramp(usages, sum, &origin.inputs[0], depth + 1) &&
               add_ramp(usages, sum, &origin.inputs[1], depth + 1);
    lap_value start = lap_unbroadcast(origin.view);
    if (sum->position.start.storage || lap_shape_elements(&start.shape) != 1) return false;
    sum->position.start = (lap_value){start.storage, LAP_I32, LAP_SHAPE(1), {1}, start.offset};
    return true;
}

// Whether the view counts up along `axis`, and is the same along the other.
static bool counts_along(const lap_usage *usages, const lap_value *view, int axis, lap_position *position) {
    ramp sum = {0};
    if (!add_ramp(usages, &sum, view, 0)) return false;
    *position = sum.position;
    return (view->shape.size[axis] == 1 || sum.step[axis] == 1) && sum.step[1 - axis] == 0;
}

bool lap_counts_from(const lap_usage *usages, const lap_value *index, lap_position *position) {
    return counts_along(usages, index, 0, position);
}

bool lap_hides(double score) {
    return score <= -1e30;
}

static bool is_test(const lap_origin *origin) {
    return lap_comes_from(origin, LAP_OP_MAP) &&
           lap_functions[origin->node->function].types == LAP_TYPES_TEST;
}

// Which input of the origin decides its truth, or -1.
static int deciding_input(const lap_usage *usages, const lap_origin *origin, bool *flipped) {
    if (!lap_comes_from(origin, LAP_OP_MAP) || origin->node->input_count != 2) return -1;
    lap_function function = origin->node->function;
    for (int side = 0; side < 2 && origin->inputs[0].type == LAP_I32; side++) {
        double number;
        if (!lap_is_number(usages, &origin->inputs[1 - side], &number)) continue;
        lap_origin x = lap_trace(usages, &origin->inputs[side]);
        bool with_zero = number == 0 && (function == LAP_FN_EQUAL || function == LAP_FN_NOT_EQUAL);
        bool with_one = number == 1 && (function == LAP_FN_XOR || function == LAP_FN_AND) && is_test(&x);
        if (!with_zero && !with_one) continue;
        *flipped ^= function == LAP_FN_EQUAL || function == LAP_FN_XOR;
        return side;
    }
    return -1;
}

lap_origin lap_trace_truth(const lap_usage *usages, const lap_value *condition, bool *flipped) {
    lap_origin origin = lap_trace(usages, condition);
    for (int i = 0, side; i < MOST_STEPS && (side = deciding_input(usages, &origin, flipped)) >= 0; i++) {
        lap_value inner = origin.inputs[side];
        origin = lap_trace(usages, &inner);
    }
    return origin;
}

static bool shows(const lap_value *mask, int64_t row, int64_t column, bool inverted) {
    double number = data_at(mask, row, column);
    return mask->type == LAP_F32 ? number == 0 : (number != 0) != inverted;
}

static bool is_triangle(const lap_value *mask, bool inverted, int64_t *base) {
    for (*base = -1; *base + 1 < mask->shape.size[1] && shows(mask, 0, *base + 1, inverted);) ++*base;
    for (int64_t i = 0; i < mask->shape.size[0]; i++)
        for (int64_t j = 0; j < mask->shape.size[1]; j++) {
            bool seen = j <= *base + i;
            if (shows(mask, i, j, inverted) != seen) return false;
            if (!seen && mask->type == LAP_F32 && !lap_hides(data_at(mask, i, j))) return false;
        }
    return true;
}

// The rows of a constant triangle, from a position on.
static bool is_rows_of_triangle(const lap_usage *usages, const lap_origin *gather, bool inverted,
                                lap_position *position) {
    const lap_value *lines = &gather->inputs[0];
    lap_value all = {lines->storage,
                     lines->type,
                     LAP_SHAPE(lines->shape.size[2], lines->shape.size[1]),
                     {lines->stride[2], lines->stride[1]},
                     lines->offset};
    int64_t base;
    return lap_has_data(lines) && lines->stride[0] == 0 &&
           lap_counts_from(usages, &gather->inputs[1], position) && is_triangle(&all, inverted, &base) &&
           base == 0;
}

// key <= token, or with LAP_FN_LESS key < token. Their negations are token < key and token <= key.
static bool is_comparison(const lap_usage *usages, const lap_origin *test, bool inverted,
                          lap_position *position) {
    bool strict = lap_comes_from_map(test, LAP_FN_LESS);
    lap_position keys;
    if ((!strict && !lap_comes_from_map(test, LAP_FN_LESS_EQUAL)) ||
        !counts_along(usages, &test->inputs[inverted], 1, &keys) || keys.start.storage ||
        !lap_counts_from(usages, &test->inputs[!inverted], position))
        return false;
    position->base -= keys.base + (strict != inverted);
    return true;
}

// Whether an f32 mask is a choice between showing and hiding.
static bool is_choice(const lap_usage *usages, const lap_origin *mask, bool *inverted) {
    double a, b;
    if (!lap_comes_from_map(mask, LAP_FN_WHERE) || mask->view.type != LAP_F32 ||
        !lap_is_number(usages, &mask->inputs[1], &a) || !lap_is_number(usages, &mask->inputs[2], &b))
        return false;
    *inverted = lap_hides(a);
    return *inverted ? b == 0 : a == 0 && lap_hides(b);
}

bool lap_is_causal(const lap_usage *usages, const lap_value *mask, bool inverted, lap_position *position) {
    lap_origin origin = lap_trace(usages, mask);
    lap_value condition = is_choice(usages, &origin, &inverted) ? origin.inputs[0] : *mask;
    if (condition.type == LAP_I32) origin = lap_trace_truth(usages, &condition, &inverted);
    *position = (lap_position){0};
    if (lap_has_data(&origin.view)) return is_triangle(&origin.view, inverted, &position->base);
    if (lap_comes_from(&origin, LAP_OP_GATHER))
        return is_rows_of_triangle(usages, &origin, inverted, position);
    return is_comparison(usages, &origin, inverted, position);
}
