// Matmul, convolution and pooling, an element of the output at a time.
#include "backend/cpu/reference/primitives.h"
#include "base/arith.h"

enum { BATCH, CHANNEL, FIRST_SPATIAL }; // the axes of images

// A place in a value.
typedef struct place {
    int64_t at[LAP_MAX_RANK];
} place;

typedef lap_scalar formula(const lap_cpu_call *call, place y);

typedef struct formula_job {
    const lap_cpu_call *call;
    formula *compute;
} formula_job;

static place place_of(const lap_shape *shape, size_t index) {
    place p = {0};
    for (int axis = shape->rank - 1; axis >= 0; index /= (size_t)shape->size[axis--])
        p.at[axis] = (int64_t)(index % (size_t)shape->size[axis]);
    return p;
}

// The line through `p` along an axis, from there on.
static lap_typed_line line_from(const lap_cpu_call *call, const lap_value *value, place p, int axis) {
    int64_t offset = 0;
    for (int i = 0; i < value->shape.rank; i++) offset += p.at[i] * value->stride[i];
    char *start = (char *)lap_cpu_at(call, value, 0, 0) + offset * lap_types[value->type].block_bytes;
    return (lap_typed_line){value->type, start, value->shape.size[axis] - p.at[axis], value->stride[axis]};
}

static lap_scalar element(const lap_cpu_call *call, const lap_value *value, place p) {
    return lap_line_get(line_from(call, value, p, 0), 0);
}

static inline lap_scalar dot_as(lap_type type, lap_typed_line a, lap_typed_line b) {
    lap_scalar sum = {0};
    a.type = b.type = type;
    for (int64_t i = 0; i < b.size; i++)
        sum = lap_sum(type, sum, lap_times(type, lap_line_get(a, i), lap_line_get(b, i)));
    return sum;
}

// Checks spend their time here, so f32 gets a loop of its own.
static lap_scalar dot(lap_typed_line a, lap_typed_line b) {
    return a.type == LAP_F32 ? dot_as(LAP_F32, a, b) : dot_as(a.type, a, b);
}

static void compute_range(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const formula_job *job = argument;
    const lap_value *y = &job->call->node->output;
    for (; first < end; first++) {
        place p = place_of(&y->shape, first);
        lap_line_set(line_from(job->call, y, p, 0), 0, job->compute(job->call, p));
    }
}

static void compute_all(const lap_cpu_call *call, formula *compute, size_t terms) {
    lap_cpu_share(call, compute_range, &(formula_job){call, compute},
                  lap_shape_elements(&call->node->output.shape), terms * LAP_REFERENCE_COST);
}

static lap_scalar matmul(const lap_cpu_call *call, place y) {
    const lap_value *a = &call->node->inputs[0], *b = &call->node->inputs[1];
    int across = a->shape.rank - 1, down = across - 1;
    place row = y, column = y;
    row.at[across] = column.at[down] = 0;
    return dot(line_from(call, a, row, across), line_from(call, b, column, down));
}

void lap_reference_matmul(lap_cpu_call *call) {
    const lap_value *a = &call->node->inputs[0];
    compute_all(call, matmul, lap_cpu_size(a, a->shape.rank - 1));
}

// Moves `x` to the input that a tap meets for the output `y`. False if there is none.
static bool meet(const lap_node *node, const lap_window *window, bool transposed, place y, place tap,
                 place *x) {
    for (int i = 0, axis = FIRST_SPATIAL; i < LAP_SPATIAL_AXES; i++, axis++) {
        int64_t shift = tap.at[i] * window->dilation[i] - window->padding[i], stride = window->stride[i];
        if (transposed && (y.at[axis] - shift) % stride != 0) return false;
        x->at[axis] = transposed ? (y.at[axis] - shift) / stride : y.at[axis] * stride + shift;
        if (x->at[axis] < 0 || x->at[axis] >= node->inputs[0].shape.size[axis]) return false;
    }
    return true;
}

// Steps through the taps from `first` to just before `end`, the last axis fastest. False after the last.
static bool next_tap(place *tap, const place *first, const place *end) {
    for (int i = LAP_SPATIAL_AXES - 1; i >= 0; i--) {
        if (++tap->at[i] < end->at[i]) return true;
        tap->at[i] = first->at[i];
    }
    return false;
}

static lap_scalar convolution(const lap_cpu_call *call, place y) {
    const lap_node *node = call->node;
    const lap_convolution *c = &node->convolution;
    const lap_value *weight = &node->inputs[1];
    int64_t filter = y.at[CHANNEL], group = filter / (weight->shape.size[0] / c->groups);
    place x = {{y.at[BATCH], group * weight->shape.size[CHANNEL]}}, first = {0}, tap = first;
    place end = {{c->window.size[0], c->window.size[1], c->window.size[2]}};
    lap_scalar sum = element(call, &node->inputs[2], (place){{filter}});
    do {
        if (!meet(node, &c->window, c->transposed, y, tap, &x)) continue;
        place w = {{filter, 0, tap.at[0], tap.at[1], tap.at[2]}};
        sum =
            lap_sum(weight->type, sum,
                    dot(line_from(call, &node->inputs[0], x, CHANNEL), line_from(call, weight, w, CHANNEL)));
    } while (next_tap(&tap, &first, &end));
    return weight->type == LAP_I64 ? sum : (lap_scalar){.f = lap_clamped(sum.f, c->low, c->high)};
}

void lap_reference_convolution(lap_cpu_call *call) {
    const lap_value *weight = &call->node->inputs[1];
    compute_all(call, convolution, lap_shape_elements(&weight->shape) / lap_cpu_size(weight, 0));
}

// A window may be far larger than the input, so this starts and ends about where they overlap.
static lap_scalar pool(const lap_cpu_call *call, place y) {
    const lap_node *node = call->node;
    const lap_window *window = &node->window;
    const int64_t *size = node->inputs[0].shape.size + FIRST_SPATIAL;
    place x = y, first = {0}, end = {0};
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int64_t before = window->padding[i] - y.at[FIRST_SPATIAL + i] * window->stride[i];
        first.at[i] = LAP_MIN(LAP_MAX(before, 0) / window->dilation[i], window->size[i] - 1);
        end.at[i] = LAP_MIN((before + size[i]) / window->dilation[i] + 1, window->size[i]);
    }
    lap_type type = node->inputs[0].type;
    lap_scalar sum = {0},
               highest = type == LAP_I64 ? (lap_scalar){.i = INT64_MIN} : (lap_scalar){.f = -INFINITY};
    int64_t best = -1;
    place tap = first;
    do {
        if (!meet(node, window, false, y, tap, &x)) continue;
        lap_scalar value = element(call, &node->inputs[0], x);
        sum = lap_sum(type, sum, value);
        if (best >= 0 && !lap_beats(type, value, highest, true)) continue;
        const int64_t *at = x.at + FIRST_SPATIAL;
        highest = value;
        best = (at[0] * size[1] + at[1]) * size[2] + at[2];
    } while (next_tap(&tap, &first, &end));
    if (node->reduction == LAP_REDUCE_ARGMAX) return (lap_scalar){.i = LAP_MAX(best, 0)};
    return node->reduction == LAP_REDUCE_SUM ? sum : highest;
}

void lap_reference_pool(lap_cpu_call *call) {
    const int32_t *size = call->node->window.size;
    compute_all(call, pool, (size_t)size[0] * (size_t)size[1] * (size_t)size[2]);
}
