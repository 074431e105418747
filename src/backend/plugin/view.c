#include "backend/plugin/view.h"

#include <assert.h>
#include <string.h>

#include "graph/positions.h"
#include "tensor/cache.h"

static_assert((int)LAP_MAX_RANK == LAP_PLUGIN_MAX_RANK && (int)LAP_SPATIAL_AXES == LAP_PLUGIN_SPATIAL_AXES,
              "shapes and windows are copied whole");

#define TYPE(name) [LAP_##name] = LAP_PLUGIN_##name
static const uint8_t types[LAP_TYPE_COUNT] = {
    TYPE(F32),  TYPE(F16),  TYPE(BF16), TYPE(I32),    TYPE(Q8_CACHE), TYPE(Q4_0),
    TYPE(Q4_1), TYPE(Q5_0), TYPE(Q5_1), TYPE(Q8_0),   TYPE(Q2_K),     TYPE(Q3_K),
    TYPE(Q4_K), TYPE(Q5_K), TYPE(Q6_K), TYPE(IQ4_NL), TYPE(IQ4_XS),
};

#define OP(name) [LAP_OP_##name] = LAP_PLUGIN_##name
static const uint8_t ops[LAP_OP_COUNT] = {
    OP(MAP),      OP(REDUCE), OP(SCAN),        OP(SOFTMAX), OP(ARGSORT),     OP(GATHER),
    OP(SCATTER),  OP(MATMUL), OP(CONVOLUTION), OP(POOL),    OP(ARGMAX),      OP(EMBEDDING),
    OP(RMS_NORM), OP(LINEAR), OP(GATED),       OP(ROPE),    OP(CACHE_WRITE), OP(ATTENTION),
};

#define LAP_PLUGIN_FN_FAKE_QUANTIZE LAP_PLUGIN_FN_SNAP // the ABI's name for it
#define FUNCTION(function, name, inputs, types) LAP_PLUGIN_FN_##function,
static const uint8_t functions[] = {LAP_FUNCTIONS(FUNCTION)};

static const uint8_t reductions[] = {TYPE(REDUCE_SUM), TYPE(REDUCE_PRODUCT), TYPE(REDUCE_MAX),
                                     TYPE(REDUCE_MIN), TYPE(REDUCE_ARGMAX),  TYPE(REDUCE_ARGMIN)};
static const uint8_t softmaxes[] = {TYPE(SOFTMAX_PLAIN), TYPE(SOFTMAX_LOG), TYPE(SOFTMAX_SAFE)};
static const uint8_t pairs[] = {TYPE(PAIRS_ADJACENT), TYPE(PAIRS_HALVES)};
static const uint8_t lives[] = {TYPE(CONSTANT), TYPE(STATE), TYPE(TEMPORARY)};

static void view_window(const lap_window *window, lap_plugin_node *out) {
    memcpy(out->taps, window->size, sizeof out->taps);
    memcpy(out->stride, window->stride, sizeof out->stride);
    memcpy(out->dilation, window->dilation, sizeof out->dilation);
    memcpy(out->padding, window->padding, sizeof out->padding);
}

static void view_settings(const lap_node *node, lap_plugin_node *out) {
    switch (node->op) {
    case LAP_OP_MAP:
        out->function = functions[node->function];
        out->alpha = node->alpha;
        out->beta = node->beta;
        break;
    case LAP_OP_CONVOLUTION:
        view_window(&node->convolution.window, out);
        out->groups = node->convolution.groups;
        out->transposed = node->convolution.transposed;
        out->low = node->convolution.low;
        out->high = node->convolution.high;
        break;
    case LAP_OP_POOL:
        view_window(&node->window, out);
        out->reduction = reductions[node->reduction];
        break;
    case LAP_OP_REDUCE: out->reduction = reductions[node->reduction]; break;
    case LAP_OP_SOFTMAX: out->softmax = softmaxes[node->softmax]; break;
    case LAP_OP_ARGSORT: out->descending = node->descending; break;
    case LAP_OP_SCATTER: out->accumulate = node->accumulate; break;
    case LAP_OP_EMBEDDING: out->first_row = node->first_row; break;
    case LAP_OP_RMS_NORM: out->epsilon = node->epsilon; break;
    case LAP_OP_ROPE: out->pairs = pairs[node->pairs]; break;
    // These variants have numbers of their own, so that a plug-in that does not know them refuses them.
    case LAP_OP_GATED:
        if (node->activation == LAP_GATE_GELU_TANH) out->op = LAP_PLUGIN_GATED_GELU;
        break;
    case LAP_OP_ATTENTION:
        if (node->sliding_window) out->op = LAP_PLUGIN_SLIDING_ATTENTION;
        out->scale = node->scale;
        out->reach = node->sliding_window;
        break;
    default: break;
    }
}

static void view_value(const lap_value *x, lap_plugin_tensor *out) {
    *out = (lap_plugin_tensor){.size = sizeof *out,
                               .type = types[x->type],
                               .life = lives[x->storage->kind],
                               .rank = (size_t)x->shape.rank,
                               .storage = x->storage->id,
                               .bytes = x->storage->bytes,
                               .offset = lap_type_bytes(x->type, (size_t)x->offset)};
    memcpy(out->shape, x->shape.size, out->rank * sizeof *out->shape);
    memcpy(out->stride, x->stride, out->rank * sizeof *out->stride);
}

// The ABI has only causal attention and compact positions in a full cache.
static bool has_known_positions(const lap_node *node) {
    return (node->op != LAP_OP_ATTENTION || node->mask == LAP_MASK_CAUSAL) && !lap_is_per_token(node) &&
           !lap_ring_rows(node);
}

bool lap_view_node(const lap_node *node, lap_node_view *view) {
    view->node = (lap_plugin_node){.size = sizeof view->node,
                                   .op = ops[node->op],
                                   .op_name = lap_node_op_name(node),
                                   .name = node->name ? node->name : "",
                                   .input_count = (size_t)node->input_count,
                                   .inputs = view->inputs,
                                   .output = &view->operands[node->input_count]};
    view_settings(node, &view->node);
    bool known = view->node.op != 0 && has_known_positions(node);
    for (int i = 0; i <= node->input_count; i++) {
        view_value(lap_node_operand(node, i), &view->operands[i]);
        known &= view->operands[i].type != 0;
        if (i < node->input_count) view->inputs[i] = &view->operands[i];
    }
    return known;
}

static bool find_type(uint32_t number, lap_type *type) {
    for (*type = 0; number && *type < LAP_TYPE_COUNT; ++*type)
        if (types[*type] == number) return true;
    return false;
}

size_t lap_view_type_bytes(uint32_t type, size_t elements) {
    lap_type ours;
    return find_type(type, &ours) ? lap_type_bytes(ours, elements) : 0;
}

bool lap_view_decode(uint32_t type, const void *source, float *target, size_t elements) {
    lap_type ours;
    if (!find_type(type, &ours)) return false;
    lap_type_decode(ours, source, target, elements);
    return true;
}

bool lap_view_encode(uint32_t type, const float *source, void *target, size_t elements) {
    lap_type ours;
    if (!find_type(type, &ours) || (ours != LAP_F32 && ours != LAP_F16 && ours != LAP_Q8_CACHE)) return false;
    lap_cache_store(ours, source, target, elements);
    return true;
}
