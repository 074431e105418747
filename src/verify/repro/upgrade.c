#include "verify/repro/upgrade.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "graph/usage.h"

#define TOLERANCE 1e-4F // of a code, or of a pixel: a few of f32's roundings

// One channel of a weight: runs of `length` elements, `period` apart.
typedef struct channel {
    const float *first;
    int64_t runs, length, period;
} channel;

static float element(const channel *c, int64_t i) {
    return c->first[i / c->length * c->period + i % c->length];
}

// The finest scale of which every weight is a multiple, with codes that fit a byte. The scale is 0 for none.
static lap_quant_params find_scale(const channel *c, bool symmetric) {
    float low = 0, high = 0;
    int64_t count = c->runs * c->length;
    for (int64_t i = 0; i < count; i++) low = fminf(low, element(c, i)), high = fmaxf(high, element(c, i));
    for (int largest_code = symmetric ? -INT8_MIN : UINT8_MAX; largest_code > 0; largest_code--) {
        float scale = fmaxf(-low, high) / (float)largest_code;
        if (!isnormal(scale)) break;
        int32_t zero_point = symmetric ? -INT8_MIN : (int32_t)rintf(-low / scale);
        bool fits = rintf(high / scale) <= (float)(UINT8_MAX - zero_point);
        for (int64_t i = 0; fits && i < count; i++)
            fits = fabsf(element(c, i) / scale - rintf(element(c, i) / scale)) <= TOLERANCE;
        if (fits) return (lap_quant_params){scale, zero_point, .high = UINT8_MAX};
    }
    return (lap_quant_params){0};
}

// A channel with no scale gets 0, which an NPU accepts only if its weights are all zero.
static bool find_weight_params(lap_graph *graph, const lap_value *w) {
    const lap_tensor *tensor = &w->storage->constant;
    int64_t count = (int64_t)lap_shape_elements(&tensor->shape), channels = w->shape.size[0], period;
    if (!LAP_MUL(channels, w->stride[0], &period) || !period || count % period || w->storage->quant.scale)
        return true;
    float *weights = calloc((size_t)count, sizeof *weights),
          *scales = LAP_NEW(&graph->arena, float, channels);
    if (!weights || !scales) return free(weights), false;
    lap_type_decode(tensor->type, tensor->data, weights, (size_t)count);
    channel all = {weights, 1, count, count};
    lap_quant_params quant = find_scale(&all, true);
    if (!quant.scale) quant = find_scale(&all, false);
    if (!quant.scale) quant = (lap_quant_params){0, 0, INT8_MIN, INT8_MAX, scales, channels, w->stride[0]};
    for (int64_t i = 0; quant.scales && i < channels; i++) {
        scales[i] =
            find_scale(&(channel){weights + i * w->stride[0], count / period, w->stride[0], period}, true)
                .scale;
        quant.scale = fmaxf(quant.scale, scales[i]);
    }
    if (quant.scale) w->storage->quant = quant;
    free(weights);
    return true;
}

static bool is_map(const lap_node *node, lap_function function) {
    return node && node->op == LAP_OP_MAP && node->function == function;
}

static bool is_sum(const lap_node *node, lap_op op) {
    return node && node->op == op && node->reduction == LAP_REDUCE_SUM;
}

static int64_t last_size(const lap_value *x) {
    return x->shape.size[x->shape.rank - 1];
}

// The node's second input, if that is a constant of `count` elements of 32 bits.
static const void *table_of(const lap_node *node, lap_type type, int64_t count) {
    const lap_storage *table = node->inputs[1].storage;
    bool fits = table->kind == LAP_CONSTANT && table->constant.type == type &&
                table->bytes == lap_type_bytes(type, (size_t)count);
    return fits ? table->constant.data : NULL;
}

// Whether some nodes, the last first, resize one axis as the composite does.
static bool resizes(const lap_node *const *nodes, lap_composite kind) {
    int64_t taps = kind == LAP_COMPOSITE_NEAREST ? 1 : 2;
    const lap_node *gather = nodes[taps == 1 ? 0 : 2];
    if (!gather || gather->op != LAP_OP_GATHER ||
        (taps == 2 && !(is_sum(nodes[0], LAP_OP_REDUCE) && last_size(&nodes[0]->inputs[0]) == 2 &&
                        is_map(nodes[1], LAP_FN_MUL))))
        return false;
    int64_t from = last_size(&gather->inputs[0]), count = last_size(&gather->output), to = count / taps;
    const int32_t *index = table_of(gather, LAP_I32, count);
    const float *weight = taps == 2 ? table_of(nodes[1], LAP_F32, count) : NULL;
    bool aligned = kind == LAP_COMPOSITE_BILINEAR_ALIGNED && to > 1, alike = index && (weight || taps == 1);
    float ratio = (float)(from - aligned) / (float)(to - aligned);
    for (int64_t i = 0; alike && i < to; i++) {
        float wanted = kind == LAP_COMPOSITE_BILINEAR ? ((float)i + 0.5F) * ratio - 0.5F : (float)i * ratio;
        wanted = fminf(fmaxf(weight ? wanted : floorf(wanted), 0), (float)(from - 1));
        float sampled = (float)index[i * taps];
        if (weight) sampled += weight[2 * i + 1] * ((float)index[2 * i + 1] - sampled);
        alike = fabsf(sampled - wanted) <= TOLERANCE * fmaxf(wanted, 1);
    }
    return alike;
}

static lap_composite find_composite(const lap_usage *usages, const lap_node *last) {
    const lap_usage *use = &usages[last->output.storage->id];
    if (use->writes > 1)
        return lap_fills_storage(use->first_writers[0]) ? LAP_COMPOSITE_PAD : LAP_COMPOSITE_CONCATENATION;
    const lap_node *nodes[6] = {last};
    for (size_t i = 1; i < LAP_COUNT(nodes) && nodes[i - 1]; i++)
        nodes[i] = lap_sole_writer(usages, &nodes[i - 1]->inputs[0]);
    if (is_map(last, LAP_FN_DIV) && is_sum(nodes[1], LAP_OP_POOL)) return LAP_COMPOSITE_AVERAGE_POOL;
    if (is_map(last, LAP_FN_AFFINE) && is_sum(nodes[1], LAP_OP_REDUCE) && last->beta == 0 &&
        fabsf(last->alpha * (float)last_size(&nodes[1]->inputs[0]) - 1) < 1e-6F)
        return LAP_COMPOSITE_MEAN;
    for (lap_composite kind = LAP_COMPOSITE_NEAREST; kind <= LAP_COMPOSITE_BILINEAR_ALIGNED; kind++)
        if (resizes(nodes, kind) && resizes(nodes + (kind == LAP_COMPOSITE_NEAREST ? 1 : 3), kind))
            return kind;
    return LAP_NO_COMPOSITE;
}

lap_status lap_upgrade_case(lap_graph *graph, lap_error *error) {
    const lap_node *nodes = graph->nodes.items, *end = nodes + graph->nodes.count;
    bool is_quantized = false;
    for (const lap_node *node = nodes; node < end; node++) {
        lap_storage *y = node->output.storage;
        // The compiler narrows this range to the clamps before the node.
        if (is_map(node, LAP_FN_FAKE_QUANTIZE) && y->kind == LAP_TEMPORARY && !y->quant.scale &&
            isnormal(node->beta) && node->beta > 0 && node->alpha == 1 / node->beta)
            y->quant = (lap_quant_params){node->beta, 0, -LAP_MAX_CODE, .high = LAP_MAX_CODE};
        is_quantized |= y->quant.scale != 0;
    }
    if (!is_quantized) return LAP_OK;
    lap_usage *usages = lap_find_usages(graph);
    bool allocated = usages != NULL;
    for (const lap_node *node = nodes; allocated && node < end; node++) {
        const lap_value *w = &node->inputs[1];
        node->output.storage->composite = find_composite(usages, node);
        if ((node->op == LAP_OP_CONVOLUTION || node->op == LAP_OP_LINEAR) && node->output.type == LAP_F32 &&
            w->storage->kind == LAP_CONSTANT)
            allocated = find_weight_params(graph, w);
    }
    free(usages);
    return allocated ? LAP_OK : LAP_NO_MEMORY(error);
}
