// The reference kernels of the primitives that work along the last axis, one line of elements at a time.
#include <stdlib.h>

#include "backend/cpu/reference/primitives.h"
#include "base/arith.h"

#define SIGN_BIT ((uint64_t)1 << 63)

static int64_t find_extreme(lap_typed_line x, bool maximum) {
    int64_t best = 0;
    for (int64_t i = 1; i < x.size; i++)
        if (lap_beats(x.type, lap_line_get(x, i), lap_line_get(x, best), maximum)) best = i;
    return best;
}

// Stores the running result at each place of `y`, which for a reduction are all one.
static void accumulate(bool multiply, lap_typed_line x, lap_typed_line y) {
    lap_scalar total =
        lap_type_is_integer(x.type) ? (lap_scalar){.i = multiply} : (lap_scalar){.f = multiply};
    lap_line_set(y, 0, total);
    for (int64_t i = 0; i < x.size; i++) {
        lap_scalar next = lap_line_get(x, i);
        total = multiply ? lap_times(x.type, total, next) : lap_sum(x.type, total, next);
        lap_line_set(y, i, total);
    }
}

static void reduce(const lap_node *node, lap_typed_line y, const lap_typed_line *x, void *scratch) {
    (void)scratch;
    lap_reduction r = node->reduction;
    if (r == LAP_REDUCE_SUM || r == LAP_REDUCE_PRODUCT) {
        accumulate(r == LAP_REDUCE_PRODUCT, *x, (lap_typed_line){y.type, y.data, x->size, 0});
        return;
    }
    int64_t best = find_extreme(*x, r == LAP_REDUCE_MAX || r == LAP_REDUCE_ARGMAX);
    lap_line_set(y, 0, r >= LAP_REDUCE_ARGMAX ? (lap_scalar){.i = best} : lap_line_get(*x, best));
}

static void scan(const lap_node *node, lap_typed_line y, const lap_typed_line *x, void *scratch) {
    (void)node, (void)scratch;
    accumulate(false, *x, y);
}

static void softmax(const lap_node *node, lap_typed_line y, const lap_typed_line *x, void *scratch) {
    (void)scratch;
    double highest = lap_line_get(*x, find_extreme(*x, true)).f, sum = 0;
    for (int64_t i = 0; i < y.size; i++) sum += exp(lap_line_get(*x, i).f - highest);
    double log_sum = log(sum);
    for (int64_t i = 0; i < y.size; i++) {
        double logarithm = lap_line_get(*x, i).f - highest - log_sum;
        if (node->softmax == LAP_SOFTMAX_SAFE && highest == -INFINITY) logarithm = -INFINITY;
        lap_line_set(y, i, (lap_scalar){.f = node->softmax == LAP_SOFTMAX_LOG ? logarithm : exp(logarithm)});
    }
}

// An unsigned number that sorts as `x` does.
static uint64_t sort_key(lap_type type, lap_scalar x) {
    uint64_t bits = (uint64_t)x.i;
    if (lap_type_is_integer(type)) return bits ^ SIGN_BIT;
    if (isnan(x.f)) return UINT64_MAX;
    return x.f < 0 ? ~bits : bits | SIGN_BIT;
}

typedef struct entry {
    uint64_t key;
    int64_t index;
} entry;

// Equal keys keep their order.
static int compare_entries(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static void argsort(const lap_node *node, lap_typed_line y, const lap_typed_line *x, void *scratch) {
    entry *entries = scratch;
    for (int64_t i = 0; i < y.size; i++) {
        uint64_t key = sort_key(x->type, lap_line_get(*x, i));
        entries[i] = (entry){node->descending ? ~key : key, i};
    }
    qsort(entries, (size_t)y.size, sizeof *entries, compare_entries);
    for (int64_t i = 0; i < y.size; i++) lap_line_set(y, i, (lap_scalar){.i = entries[i].index});
}

size_t lap_reference_argsort_scratch(const lap_group *group, int threads) {
    const lap_value *y = lap_group_output(group);
    return (size_t)threads * lap_cpu_size(y, y->shape.rank - 1) * sizeof(entry);
}

// The place in a line of `size` that place `i` of `indices` names.
static int64_t indexed(int64_t size, lap_typed_line indices, int64_t i) {
    int64_t index = lap_element_load(LAP_I32, indices.data, i * indices.stride).i;
    return LAP_MAX(LAP_MIN(index, size - 1), 0);
}

// Moves the bits as they are, which converting a NaN might not.
static void move(lap_typed_line y, int64_t to, lap_typed_line x, int64_t from) {
    lap_type bits = lap_type_is_wide(y.type) ? LAP_I64 : LAP_I32;
    lap_element_store(bits, y.data, to * y.stride, lap_element_load(bits, x.data, from * x.stride));
}

static void gather(const lap_node *node, lap_typed_line y, const lap_typed_line *x, void *scratch) {
    (void)node, (void)scratch;
    const lap_typed_line source = x[0], indices = x[1];
    for (int64_t i = 0; i < y.size; i++) move(y, i, source, indexed(source.size, indices, i));
}

static void scatter(const lap_node *node, lap_typed_line y, const lap_typed_line *x, void *scratch) {
    (void)scratch;
    for (int64_t i = 0; i < x->size; i++) {
        int64_t target = indexed(y.size, x[1], i);
        if (node->accumulate)
            lap_line_set(y, target, lap_sum(y.type, lap_line_get(y, target), lap_line_get(x[0], i)));
        else
            move(y, target, x[0], i);
    }
}

void lap_reference_lines(lap_cpu_call *call) {
    static lap_line_task *const tasks[LAP_OP_COUNT] = {
        [LAP_OP_REDUCE] = reduce,   [LAP_OP_SCAN] = scan,     [LAP_OP_SOFTMAX] = softmax,
        [LAP_OP_ARGSORT] = argsort, [LAP_OP_GATHER] = gather, [LAP_OP_SCATTER] = scatter,
    };
    lap_cpu_each_line(call, tasks[call->node->op], LAP_REFERENCE_COST);
}
