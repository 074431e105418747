#include "graph/propagate.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "graph/usage.h"

static const lap_quant_params none;

// What is known of a storage after the nodes so far.
typedef struct facts {
    bool is_written;
    bool has_zeros; // a node has filled it with zeros, which any parameters can stand for
    // Its elements are a tensor's that had these parameters, if any, clamped to [low, high].
    lap_quant_params source;
    float low, high;
} facts;

int lap_channel_axis(const lap_value *x) {
    const lap_quant_params *quant = &x->storage->quant;
    if (!quant->scales) return -1;
    int64_t period = quant->channel_stride * quant->channels, within = x->offset % period;
    int found = -1;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t size = x->shape.size[axis];
        if (found < 0 && size == quant->channels && x->stride[axis] == quant->channel_stride)
            found = axis;
        else
            within += (size - 1) * (x->stride[axis] % period);
    }
    return within < quant->channel_stride ? found : -1;
}

static bool is_map(const lap_node *node, lap_function function) {
    return node->op == LAP_OP_MAP && node->function == function;
}

static bool fills_with_zeros(const lap_node *node) {
    const lap_storage *x = node->inputs[0].storage;
    const float *number = x->kind == LAP_CONSTANT && x->constant.type == LAP_F32 ? x->constant.data : NULL;
    return is_map(node, LAP_FN_COPY) && number && x->bytes == sizeof *number && *number == 0;
}

// The parameters that cover the numbers of both, with the zero point of the first.
static lap_quant_params join(lap_quant_params a, lap_quant_params b) {
    if (!a.scale || a.scale != b.scale || a.scales || b.scales) return none;
    a.low = LAP_MIN(a.low, b.low - b.zero_point + a.zero_point);
    a.high = LAP_MAX(a.high, b.high - b.zero_point + a.zero_point);
    return a;
}

// The parameters of the node's result, if it only moves the elements of its first input.
static lap_quant_params moved(const lap_node *node) {
    lap_quant_params quant = node->inputs[0].storage->quant;
    bool copies = is_map(node, LAP_FN_COPY);
    bool selects =
        node->op == LAP_OP_GATHER || (node->op == LAP_OP_POOL && node->reduction == LAP_REDUCE_MAX);
    if (!quant.scales) return copies || selects ? quant : none;
    int axis = copies && lap_fills_storage(node) ? lap_channel_axis(&node->inputs[0]) : -1;
    if (axis < 0) return none;
    quant.channel_stride = LAP_MAX(node->output.stride[axis], 1); // an axis of size 1 may have any
    return quant;
}

static float clamp(float x, float low, float high) {
    return fminf(fmaxf(x, low), high);
}

static int32_t code_of(const lap_quant_params *quant, float number) {
    return (int32_t)clamp(rintf(number * (1 / quant->scale)) + (float)quant->zero_point, (float)quant->low,
                          (float)quant->high);
}

// Exporters quantize both before and after an activation that they have not fused, with the same parameters.
// The second range then lies within the first.
static lap_quant_params narrowed(lap_quant_params quant, const facts *x) {
    int32_t low = code_of(&quant, x->low), high = code_of(&quant, x->high);
    bool shared = x->source.scale == quant.scale && x->source.zero_point == quant.zero_point;
    quant.low = shared ? LAP_MIN(LAP_MAX(x->source.low, low), high) : low;
    quant.high = shared ? LAP_MIN(LAP_MAX(x->source.high, low), high) : high;
    return quant;
}

// Follows the clamps on the way to a fake quantize. A convolution has one built in.
static void track_bounds(const lap_node *node, const facts *x, facts *y) {
    if (node->op == LAP_OP_CONVOLUTION) {
        y->low = node->convolution.low;
        y->high = node->convolution.high;
    } else if (is_map(node, LAP_FN_CLAMP)) {
        y->source = x->source;
        y->low = clamp(x->low, node->alpha, node->beta);
        y->high = clamp(x->high, node->alpha, node->beta);
    }
}

static void visit(const lap_node *node, const lap_usage *usages, facts *all) {
    lap_storage *target = node->output.storage;
    const facts *x = &all[node->inputs[0].storage->id];
    facts *y = &all[target->id];
    if (target->kind != LAP_TEMPORARY) return;
    if (!y->is_written && fills_with_zeros(node)) {
        y->has_zeros = true;
        return;
    }
    lap_quant_params quant = moved(node);
    if (!quant.scale && !y->is_written && !y->has_zeros) quant = target->quant; // as its lowering set them
    if (quant.scale && is_map(node, LAP_FN_FAKE_QUANTIZE)) quant = narrowed(quant, x);
    if (y->has_zeros) quant = join(quant, (lap_quant_params){.scale = quant.scale});
    target->quant = y->is_written ? join(target->quant, quant) : quant;
    y->is_written = true;
    if (usages[target->id].writer == node) y->source = target->quant;
    if (usages[target->id].writes == 1 && !target->is_input) track_bounds(node, x, y);
}

lap_status lap_propagate_quant_params(lap_graph *graph, lap_error *error) {
    size_t count = graph->storages.count, first = 0;
    while (first < count && !graph->storages.items[first]->quant.scale) first++;
    if (first == count) return LAP_OK;
    lap_usage *usages = lap_find_usages(graph);
    facts *all = usages ? calloc(count, sizeof *all) : NULL;
    for (size_t id = 0; all && id < count; id++) {
        const lap_storage *storage = graph->storages.items[id];
        all[id] =
            (facts){storage->is_input, false, usages[id].writes ? none : storage->quant, -INFINITY, INFINITY};
    }
    for (size_t n = 0; all && n < graph->nodes.count; n++) visit(&graph->nodes.items[n], usages, all);
    lap_status status = all ? LAP_OK : LAP_NO_MEMORY(error);
    free(all);
    free(usages);
    return status;
}
