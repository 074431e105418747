#include "backend/work.h"

#include <math.h>

#include "graph/positions.h"

static double elements(const lap_value *x) {
    double count = 1;
    for (int axis = 0; axis < x->shape.rank; axis++) count *= (double)x->shape.size[axis];
    return count;
}

static double size(const lap_value *x, int axis) {
    return (double)x->shape.size[axis < 0 ? x->shape.rank + axis : axis];
}

// The keys that attention's tokens see in one sequence. Per-token positions count as the last ones.
static double keys_seen(const lap_node *node, int32_t position) {
    double most = (double)lap_most_keys(node);
    bool follows = position >= 0 && lap_position_input(node) && !lap_is_per_token(node);
    return follows ? fmin(most, position + size(&node->output, 0)) : most;
}

static double mean_keys_seen(const lap_node *node, int32_t position) {
    if (node->mask != LAP_MASK_CAUSAL || lap_is_per_token(node)) return keys_seen(node, position);
    double causal = keys_seen(node, position) - (size(&node->output, 0) - 1) / 2;
    return node->sliding_window ? fmin(causal, node->sliding_window) : causal;
}

double lap_node_operations(const lap_node *node, int32_t position) {
    const lap_value *x = &node->inputs[0], *y = &node->output;
    const int32_t *window = node->window.size;
    switch (node->op) {
    case LAP_OP_LINEAR:
    case LAP_OP_MATMUL: return 2 * elements(y) * size(x, -1);
    case LAP_OP_CONVOLUTION: return 2 * elements(y) * elements(&node->inputs[1]) / size(y, 1);
    case LAP_OP_POOL:
        return elements(y) *
               fmin((double)window[0] * window[1] * window[2], elements(x) / size(x, 0) / size(x, 1));
    case LAP_OP_ATTENTION: return 4 * elements(y) * mean_keys_seen(node, position);
    case LAP_OP_MAP:
    case LAP_OP_GATHER:
    case LAP_OP_EMBEDDING: return elements(y);
    default: return elements(x);
    }
}

static double bytes_of(const lap_value *x, double count) {
    if (x->storage->codes) return count;
    return count * lap_types[x->type].block_bytes / lap_types[x->type].block_elements;
}

// Of a table or a cache, a node touches only some rows.
static double touched_bytes(const lap_node *node, int index, int32_t position) {
    const lap_value *x = lap_node_operand(node, index);
    bool is_output = index == node->input_count;
    double tokens = size(is_output ? &node->inputs[0] : &node->output, 0), all = elements(x);
    if ((node->op == LAP_OP_EMBEDDING && index == 0) || (node->op == LAP_OP_ROPE && index == 1) ||
        (node->op == LAP_OP_CACHE_WRITE && is_output))
        return bytes_of(x, all / size(x, 0) * tokens);
    if (node->op == LAP_OP_ATTENTION && (index == 1 || index == 2))
        return bytes_of(x, all / size(x, 0) * keys_seen(node, position));
    if (node->op == LAP_OP_GATHER && index == 0) return bytes_of(x, elements(&node->output));
    if (node->op == LAP_OP_SCATTER && is_output) return bytes_of(x, elements(&node->inputs[0]));
    return fmin(bytes_of(x, all), (double)x->storage->bytes);
}

static bool is_listed(const lap_operands *operands, const lap_value *value) {
    for (size_t i = 0; i < operands->count; i++)
        if (operands->values[i] == value) return true;
    return false;
}

void lap_tally_node(lap_tally *tally, bool on_gpu, double operations) {
    tally->nodes++;
    tally->operations += operations;
    tally->gpu_nodes += on_gpu;
    tally->gpu_operations += on_gpu ? operations : 0;
}

static void count_work(const lap_group *group, int32_t position, double share, lap_event *event) {
    lap_operands in_memory = lap_group_operands(group);
    for (const lap_node *const *nodes = lap_group_nodes(group); *nodes; nodes++) {
        const lap_node *node = *nodes;
        event->operations += share * lap_node_operations(node, position);
        for (int i = 0; i <= node->input_count; i++)
            if (is_listed(&in_memory, lap_node_operand(node, i)))
                event->bytes += share * touched_bytes(node, i, position);
    }
}

double lap_operations_per_byte(const lap_partition *partition) {
    lap_event total = {0};
    for (size_t i = 0; i < partition->group_count; i++) count_work(&partition->groups[i], -1, 1, &total);
    return total.operations / fmax(total.bytes, 1);
}

void lap_report(const lap_executable *executable, const lap_group *group, double share, lap_event event) {
    const lap_backend *backend = executable->partition->backend;
    lap_group_text operators = group ? lap_group_print(group) : (lap_group_text){""};
    event.device = backend->device.id;
    event.operators = operators.text;
    event.name = group ? group->main->name : "";
    if (group) count_work(group, executable->position, share, &event);
    backend->observer(backend->observer_user, &event);
}
