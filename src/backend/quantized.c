#include "backend/quantized.h"

#include <math.h>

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
