#include "check/parts.h"

#include "backend/cpu/cpu.h"
#include "backend/work.h"
#include "base/arith.h"
#include "graph/positions.h"

#define CHEAP_OPERATIONS 1e6

enum { WHOLE_ROWS = 4096 };
enum { SAMPLES = 3, SAMPLE_ROWS = 256, SAMPLE_TOKENS = 3, SAMPLE_PIXELS = 2 }; // the rows hold a whole head

typedef struct range {
    int64_t first, count;
} range;

// A node that computes a part of another. The reference gives `storage` and `position` to it alone.
typedef struct part {
    lap_node node;
    lap_storage storage;
    int32_t position;
    void *memory[LAP_GROUP_STORAGES + 1];
} part;

static void release_matrix(const lap_node *node, int64_t rows) {
    int index = lap_matrix_input(node);
    const lap_tensor *matrix = index < 0 ? NULL : &node->inputs[index].storage->constant;
    if (matrix) lap_tensor_release(matrix, LAP_MIN(rows, matrix->shape.size[0]));
}

static void take_matrix_rows(part *p, range rows) {
    lap_value *matrix = &p->node.inputs[1];
    p->storage = *matrix->storage;
    p->storage.constant = lap_tensor_rows(&p->storage.constant, rows.first, rows.count);
    matrix->storage = &p->storage;
    matrix->shape.size[0] = rows.count;
    lap_narrow(&p->node.output, 1, rows.first, rows.count);
}

lap_status lap_compute_whole(const lap_node *node, void *const *memory, lap_pool *pool, lap_error *error) {
    if (node->op != LAP_OP_LINEAR) {
        lap_status status = lap_cpu_evaluate(node, memory, pool, error);
        release_matrix(node, INT64_MAX);
        return status;
    }
    for (int64_t first = 0, rows = node->output.shape.size[1]; first < rows; first += WHOLE_ROWS) {
        part p = {.node = *node};
        take_matrix_rows(&p, (range){first, LAP_MIN(WHOLE_ROWS, rows - first)});
        LAP_TRY(lap_cpu_evaluate(&p.node, memory, pool, error));
        release_matrix(node, first + WHOLE_ROWS);
    }
    return LAP_OK;
}

static range sample_of(const lap_value *y, int axis, int sample, int64_t count) {
    count = LAP_MIN(count, y->shape.size[axis]);
    return (range){(y->shape.size[axis] - count) * sample / (SAMPLES - 1), count};
}

// Of an axis that the output shares with one input.
static range take_sample(lap_node *node, int input, int axis, int sample, int64_t count) {
    range r = sample_of(&node->output, axis, sample, count);
    lap_narrow(&node->inputs[input], axis, r.first, r.count);
    lap_narrow(&node->output, axis, r.first, r.count);
    return r;
}

static void take_pixels(lap_node *node, lap_window *window, bool transposed, int sample) {
    take_sample(node, 0, 0, sample, 1);
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        range r = sample_of(&node->output, 2 + i, sample, SAMPLE_PIXELS);
        lap_narrow(&node->output, 2 + i, r.first, r.count);
        window->padding[i] += (int32_t)(transposed ? r.first : -r.first * window->stride[i]);
    }
}

static void take_query(part *p, int sample) {
    lap_node whole = p->node;
    lap_value *position = &p->node.inputs[3];
    range token = take_sample(&p->node, 0, 0, sample, 1);
    if (!position->storage) return;
    if (lap_is_per_token(&whole) || lap_bias_input(&whole)) { // the operand has a row for each token
        lap_narrow(position, 0, token.first, 1);
        return;
    }
    p->position = (int32_t)lap_keys_seen(&whole, p->memory, (size_t)token.first).end - 1;
    p->storage.id = LAP_GROUP_STORAGES;
    p->memory[p->storage.id] = &p->position;
    position->storage = &p->storage;
    position->offset = 0;
}

// False if the node is of a kind that is always computed whole.
static bool take_part(part *p, int sample) {
    lap_node *node = &p->node;
    int rank = node->output.shape.rank;
    switch (node->op) {
    case LAP_OP_LINEAR:
        take_sample(node, 0, 0, sample, SAMPLE_TOKENS);
        take_matrix_rows(p, sample_of(&node->output, 1, sample, SAMPLE_ROWS));
        return true;
    case LAP_OP_MATMUL:
        take_sample(node, 0, rank - 2, sample, SAMPLE_TOKENS);
        take_sample(node, 1, rank - 1, sample, SAMPLE_ROWS);
        return true;
    case LAP_OP_CONVOLUTION:
        take_pixels(node, &node->convolution.window, node->convolution.transposed, sample);
        return true;
    case LAP_OP_POOL: take_pixels(node, &node->window, false, sample); return true;
    case LAP_OP_ATTENTION: take_query(p, sample); return true;
    default: return false;
    }
}

lap_status lap_compute_samples(const lap_node *node, void *const *memory, lap_pool *pool, lap_error *error) {
    bool costly = lap_node_operations(node, -1) > CHEAP_OPERATIONS;
    for (int sample = 0; sample < SAMPLES; sample++) {
        part p = {.node = *node};
        for (int i = 0; i <= node->input_count; i++) {
            size_t id = lap_node_operand(node, i)->storage->id;
            p.memory[id] = memory[id];
        }
        if (!costly || !take_part(&p, sample)) return lap_compute_whole(node, memory, pool, error);
        LAP_TRY(lap_cpu_evaluate(&p.node, p.memory, pool, error));
    }
    release_matrix(node, INT64_MAX);
    return LAP_OK;
}
