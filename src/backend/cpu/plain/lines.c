// The primitives that work on lines.
#include <stdlib.h>

#include "backend/cpu/plain/plain.h"
#include "base/arith.h"

#define SIGN_BIT 0x80000000U

static int64_t find_extreme(lap_type type, lap_line x, double sign) {
    int64_t best = 0;
    for (int64_t i = 1; i < x.size; i++)
        if (lap_beats(sign * lap_number(type, *lap_line_at(x, i)),
                      sign * lap_number(type, *lap_line_at(x, best))))
            best = i;
    return best;
}

// Stores the running result at each place of `y`, which for a reduction are all one.
static void accumulate(lap_type type, bool multiply, lap_line x, lap_line y) {
    double real = multiply;
    uint32_t whole = multiply;
    *y.data = type == LAP_I32 ? (lap_element){.bits = whole} : (lap_element){.f = (float)real};
    for (int64_t i = 0; i < x.size; i++) {
        lap_element next = *lap_line_at(x, i);
        if (type == LAP_I32) {
            whole = multiply ? whole * next.bits : whole + next.bits;
            lap_line_at(y, i)->bits = whole;
        } else {
            real = multiply ? real * next.f : real + next.f;
            lap_line_at(y, i)->f = (float)real;
        }
    }
}

static void reduce(const lap_node *node, lap_line y, const lap_line *x, void *scratch) {
    (void)scratch;
    lap_type type = node->inputs[0].type;
    switch (node->reduction) {
    case LAP_REDUCE_MAX: *y.data = *lap_line_at(*x, find_extreme(type, *x, 1)); break;
    case LAP_REDUCE_MIN: *y.data = *lap_line_at(*x, find_extreme(type, *x, -1)); break;
    case LAP_REDUCE_ARGMAX: y.data->i = (int32_t)find_extreme(type, *x, 1); break;
    case LAP_REDUCE_ARGMIN: y.data->i = (int32_t)find_extreme(type, *x, -1); break;
    default: accumulate(type, node->reduction == LAP_REDUCE_PRODUCT, *x, (lap_line){y.data, x->size, 0});
    }
}

static void scan(const lap_node *node, lap_line y, const lap_line *x, void *scratch) {
    (void)scratch;
    accumulate(node->output.type, false, *x, y);
}

static void softmax(const lap_node *node, lap_line y, const lap_line *x, void *scratch) {
    (void)scratch;
    double highest = lap_line_at(*x, find_extreme(LAP_F32, *x, 1))->f, sum = 0;
    for (int64_t i = 0; i < y.size; i++) sum += exp(lap_line_at(*x, i)->f - highest);
    double log_sum = log(sum);
    for (int64_t i = 0; i < y.size; i++) {
        double logarithm = lap_line_at(*x, i)->f - highest - log_sum;
        if (node->softmax == LAP_SOFTMAX_SAFE && highest == -INFINITY) logarithm = -INFINITY;
        lap_line_at(y, i)->f = (float)(node->softmax == LAP_SOFTMAX_LOG ? logarithm : exp(logarithm));
    }
}

// An unsigned number that sorts as `x` does.
static uint32_t sort_key(lap_type type, lap_element x) {
    if (type == LAP_I32) return x.bits ^ SIGN_BIT;
    if (isnan(x.f)) return UINT32_MAX;
    return x.f < 0 ? ~x.bits : x.bits | SIGN_BIT;
}

static int compare_entries(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

// An entry is a key above an index, so that equal keys keep their order.
static void argsort(const lap_node *node, lap_line y, const lap_line *x, void *scratch) {
    uint64_t *entries = scratch;
    for (int64_t i = 0; i < y.size; i++) {
        uint32_t key = sort_key(node->inputs[0].type, *lap_line_at(*x, i));
        entries[i] = (uint64_t)(node->descending ? ~key : key) << 32 | (uint32_t)i;
    }
    qsort(entries, (size_t)y.size, sizeof *entries, compare_entries);
    for (int64_t i = 0; i < y.size; i++) lap_line_at(y, i)->bits = (uint32_t)entries[i];
}

size_t lap_plain_argsort_scratch(const lap_step *step, int threads) {
    const lap_value *y = lap_step_output(step);
    return (size_t)threads * lap_cpu_size(y, y->shape.rank - 1) * sizeof(uint64_t);
}

// The element of `line` that place `i` of `indices` names.
static lap_element *indexed(lap_line line, lap_line indices, int64_t i) {
    int64_t index = lap_line_at(indices, i)->i;
    return lap_line_at(line, LAP_MAX(LAP_MIN(index, line.size - 1), 0));
}

static void gather(const lap_node *node, lap_line y, const lap_line *x, void *scratch) {
    (void)node, (void)scratch;
    for (int64_t i = 0; i < y.size; i++) *lap_line_at(y, i) = *indexed(x[0], x[1], i);
}

static void scatter(const lap_node *node, lap_line y, const lap_line *x, void *scratch) {
    (void)scratch;
    for (int64_t i = 0; i < x->size; i++) {
        lap_element *target = indexed(y, x[1], i), value = *lap_line_at(x[0], i);
        if (!node->accumulate)
            *target = value;
        else if (node->output.type == LAP_I32)
            target->bits += value.bits;
        else
            target->f += value.f;
    }
}

void lap_plain_lines(lap_cpu_call *call) {
    static lap_line_task *const tasks[LAP_OP_COUNT] = {
        [LAP_OP_REDUCE] = reduce,   [LAP_OP_SCAN] = scan,     [LAP_OP_SOFTMAX] = softmax,
        [LAP_OP_ARGSORT] = argsort, [LAP_OP_GATHER] = gather, [LAP_OP_SCATTER] = scatter,
    };
    lap_cpu_each_line(call, tasks[call->node->op], LAP_PLAIN_COST);
}
