#include "backend/quantized.h"

#include <math.h>

#include "graph/loop_nest.h"
#include "graph/propagate.h"
#include "graph/usage.h"

bool lap_has_integer_operands(const lap_node *node) {
    const lap_value *weight = &node->inputs[1];
    const lap_quant_params *quant = &weight->storage->quant;
    if (!lap_quant_is_bytes(&node->inputs[0].storage->quant) || !lap_quant_fits_byte(quant) ||
        (quant->scales && lap_channel_axis(weight) != 0))
        return false;
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i].storage->kind != LAP_CONSTANT) return false;
    return lap_shape_elements(&weight->shape) / (size_t)weight->shape.size[0] <= LAP_MAX_INTEGER_TERMS;
}

const lap_value *lap_linear_bias(const lap_group *group) {
    const lap_value *bias = group->main->op == LAP_OP_LINEAR ? lap_group_residual(group) : NULL;
    if (!bias || bias->storage->kind != LAP_CONSTANT) return NULL;
    const lap_node *add = group->epilogues[0];
    bool adds_to_rows = lap_value_is_same(&add->inputs[bias == add->inputs], &group->main->output) &&
                        lap_maps_in_order(add, bias == add->inputs);
    return adds_to_rows && (bias->shape.size[0] == 1 || bias->stride[0] == 0) ? bias : NULL;
}

static float clamp(float x, float low, float high) {
    return x < low ? fminf(low, high) : x > high ? high : x;
}

static int32_t code_of(const lap_quant_params *quant, float number) {
    float code = rintf(number * (1 / quant->scale)) + (float)quant->zero_point;
    return (int32_t)fminf(fmaxf(code, (float)quant->low), (float)quant->high);
}

lap_requantization lap_find_requantization(const lap_node *const *maps, float low, float high) {
    lap_requantization found = {0};
    for (size_t i = 0; maps[i] && maps[i]->op == LAP_OP_MAP; i++) {
        const lap_node *map = maps[i];
        const lap_quant_params *quant = &map->output.storage->quant;
        if (map->function == LAP_FN_CLAMP) {
            low = clamp(low, map->alpha, map->beta);
            high = clamp(high, map->alpha, map->beta);
            continue;
        }
        if (map->function != LAP_FN_FAKE_QUANTIZE || !lap_quant_is_bytes(quant) ||
            map->beta != quant->scale || (found.count && found.quant.scale != quant->scale))
            break;
        found = (lap_requantization){i + 1, *quant, code_of(quant, low), code_of(quant, high)};
        low = (float)(found.low - quant->zero_point) * quant->scale;
        high = (float)(found.high - quant->zero_point) * quant->scale;
    }
    return found;
}

int32_t lap_weight_shift(const lap_quant_params *quant) {
    int32_t low = quant->low - quant->zero_point, high = quant->high - quant->zero_point;
    return low < INT8_MIN ? INT8_MIN - low : high > INT8_MAX ? INT8_MAX - high : 0;
}

// A reduction whose lines lie side by side is a pool over images of one row. False for any other.
static bool as_pool(const lap_node *node, lap_node *pool) {
    *pool = *node;
    if (node->op == LAP_OP_POOL) return true;
    lap_value *x = &pool->inputs[0], *y = &pool->output;
    lap_loop_nest nest = lap_nest_node(node, 1);
    int last = x->shape.rank - 1;
    int64_t length = x->shape.size[last], step = x->stride[last];
    bool is_dense =
        (nest.size[0] == 1 || nest.stride[0][0] == 1) && (nest.rank < 2 || nest.stride[0][1] == nest.size[0]);
    if (nest.rank > 2 || !is_dense || nest.stride[1][0] != 1 || length < 1 || length > LAP_MAX_INTEGER_TERMS)
        return false;
    *x = (lap_value){x->storage,
                     x->type,
                     LAP_SHAPE(nest.size[1], nest.size[0], 1, 1, length),
                     {nest.stride[1][1], 1, 0, 0, step},
                     x->offset};
    *y = (lap_value){y->storage,
                     y->type,
                     LAP_SHAPE(nest.size[1], nest.size[0], 1, 1, 1),
                     {nest.stride[0][1], nest.stride[0][0]},
                     y->offset};
    pool->window = (lap_window){{1, 1, (int32_t)length}, {1, 1, 1}, {0, 0, 0}, {1, 1, 1}};
    return true;
}

bool lap_as_integer_pool(const lap_node *node, lap_node *pool) {
    return as_pool(node, pool) && node->inputs[0].type == LAP_F32 &&
           lap_quant_is_bytes(&node->inputs[0].storage->quant) &&
           (node->reduction == LAP_REDUCE_SUM || node->reduction == LAP_REDUCE_MAX);
}
