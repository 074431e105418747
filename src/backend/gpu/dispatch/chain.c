#include "backend/gpu/dispatch/chain.h"

#include <math.h>

#include "backend/gpu/dispatch/builders.h"
#include "backend/quantized.h"
#include "graph/loop_nest.h"
#include "shaders.h"
#include "tensor/half.h"

static bool add_step(lap_gpu_chain *chain, uint32_t step, uint32_t count, const uint32_t *numbers) {
    uint32_t *constants = chain->launch->program.constants;
    if (chain->steps == LAP_CHAIN_STEPS || chain->numbers + count > LAP_CHAIN_NUMBERS) return false;
    constants[constants[LAP_ACTIVATION] ? LAP_LATE_STEPS : LAP_EARLY_STEPS] |=
        step << LAP_CHAIN_STEP_BITS * chain->steps++;
    for (uint32_t i = 0; i < count; i++) chain->params->numbers[chain->numbers++] = numbers[i];
    return true;
}

static bool add_pair(lap_gpu_chain *chain, uint32_t step, float alpha, float beta) {
    return add_step(chain, step, 2, (uint32_t[]){lap_float_bits(alpha), lap_float_bits(beta)});
}

static bool add_requantization(lap_gpu_chain *chain, const lap_requantization *r) {
    int32_t below = r->quant.zero_point - r->low, above = r->high - r->quant.zero_point;
    uint32_t numbers[] = {lap_float_bits(1 / r->quant.scale), lap_float_bits(r->quant.scale),
                          (uint32_t)below | (uint32_t)above << 16};
    return below >= 0 && above >= 0 && add_step(chain, LAP_CHAIN_ROUND, LAP_COUNT(numbers), numbers);
}

static bool add_binary(lap_gpu_chain *chain, const lap_node *map, const lap_value *x) {
    const lap_value *other = &map->inputs[map->inputs[0].storage == x->storage];
    bool subtracts = map->function == LAP_FN_SUB, is_first = other == map->inputs;
    if (other->storage->kind == LAP_CONSTANT && lap_is_one_number(other)) {
        float number = ((const float *)other->storage->constant.data)[other->offset];
        if (map->function == LAP_FN_MUL) return add_pair(chain, LAP_CHAIN_AFFINE, number, -0.0F);
        return add_pair(chain, LAP_CHAIN_AFFINE, subtracts && is_first ? -1 : 1,
                        subtracts && !is_first ? -number : number);
    }
    if (chain->other) return false;
    chain->other = other;
    uint32_t step = map->function == LAP_FN_MUL ? LAP_CHAIN_MUL : LAP_CHAIN_ADD;
    return add_step(chain, !subtracts ? step : is_first ? LAP_CHAIN_SUB_FROM : LAP_CHAIN_SUB, 0, NULL);
}

static bool add_map(lap_gpu_chain *chain, const lap_node *map, const lap_value *x) {
    uint32_t *activation = &chain->launch->program.constants[LAP_ACTIVATION];
    switch (map->function) {
    case LAP_FN_COPY: return true;
    case LAP_FN_CLAMP: return add_pair(chain, LAP_CHAIN_CLAMP, map->alpha, map->beta);
    case LAP_FN_AFFINE: return add_pair(chain, LAP_CHAIN_AFFINE, map->alpha, map->beta);
    case LAP_FN_ADD:
    case LAP_FN_SUB:
    case LAP_FN_MUL: return add_binary(chain, map, x);
    case LAP_FN_FAKE_QUANTIZE: return false; // to more than 8 bits
    default:
        if (*activation) return false;
        chain->steps = 0;
        *activation = lap_activation_of(map->function);
        return *activation != 0;
    }
}

bool lap_gpu_chain_add(lap_gpu_chain *chain, const lap_value *x, float low, float high,
                       const lap_node *const *maps) {
    bool fits = true, clamps = low > -INFINITY || high < INFINITY;
    while (fits && (clamps || *maps)) {
        lap_requantization found = lap_find_requantization(maps, low, high);
        size_t count = found.count ? found.count : !clamps;
        fits = found.count ? add_requantization(chain, &found)
               : clamps    ? add_pair(chain, LAP_CHAIN_CLAMP, low, high)
                           : add_map(chain, *maps, x);
        maps += count;
        if (count) x = &maps[-1]->output;
        low = -INFINITY, high = INFINITY, clamps = false;
    }
    return fits;
}

void lap_gpu_chain_bind(lap_gpu_chain *chain, const bool wide[3], const lap_gpu_limits *limits,
                        lap_kernel_info *kernel) {
    lap_launch *launch = chain->launch;
    uint32_t *constants = launch->program.constants;
    launch->operands[launch->program.bindings++] =
        chain->other ? (lap_operand){.storage = chain->other->storage} : launch->operands[1];
    for (uint32_t slot = 0; slot < 2U + (chain->other != NULL); slot++) {
        const lap_storage *storage = launch->operands[slot].storage;
        uint32_t form =
            LAP_FORM_PRESENT | (wide[slot] ? LAP_FORM_WIDE : 0) | (storage->codes ? LAP_FORM_CODES : 0);
        constants[LAP_FORMS] |= form << LAP_FORM_BITS * slot;
        chain->params->scales[slot] = storage->quant.scale;
        chain->params->zeros |= (uint32_t)(uint8_t)(storage->quant.zero_point - storage->quant.low)
                                << 8 * slot;
    }
    constants[LAP_UNSIGNED] = limits->mixed_dots;
    if (wide[0] || !lap_quant_is_bytes(&launch->operands[0].storage->quant))
        kernel->codes = limits->mixed_dots ? LAP_UNSIGNED_CODES : LAP_SIGNED_CODES;
}

// A clamp may be the first half of a requantization, which fusion reaches a map at a time.
static bool is_quantized(const lap_group *group) {
    lap_operands operands = lap_group_operands(group);
    bool any = group->epilogues[0] && lap_group_last(group)->function == LAP_FN_CLAMP;
    for (size_t i = 0; i < operands.count; i++) {
        if (operands.values[i]->type != LAP_F32) return false;
        any |= lap_quant_is_bytes(&operands.values[i]->storage->quant);
    }
    return any;
}

static bool is_wide(const lap_loop_nest *nest, int operand, int64_t offset) {
    for (int axis = 1; axis < nest->rank; axis++)
        if (nest->stride[operand][axis] % 4 != 0) return false;
    return nest->stride[operand][0] == 1 && nest->size[0] % 4 == 0 && offset % 4 == 0;
}

bool lap_launch_map_chain(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    if (!is_quantized(group)) return false;
    lap_launch *launch = lap_add_flat_launch(launches, &lap_shader_map_chain, 0);
    struct lap_chain_map_params *params = &launch->params.chain_map;
    lap_gpu_chain chain = {launch, .params = &params->chain};
    lap_node node = *group->main;
    if (!lap_gpu_chain_add(&chain, &node.inputs[0], -INFINITY, INFINITY, lap_group_nodes(group)))
        return false;

    node.inputs[1] = chain.other ? *chain.other : node.inputs[0];
    node.input_count = 2;
    if (chain.other && chain.other != &group->main->inputs[1]) { // an epilogue's, which may be reshaped
        if (lap_is_one_number(chain.other)) return false;
        node.inputs[1] = node.output;
    }
    lap_loop_nest nest = lap_nest_node(&node, 0);
    if (!nest.count || nest.count > INT32_MAX || nest.rank > LAP_CHAIN_AXES ||
        (nest.stride[0][0] != 1 && nest.count > 1))
        return false;
    params->count = (uint32_t)(nest.count / (size_t)nest.size[0] * lap_div_up((size_t)nest.size[0], 4));
    launch->workgroups = lap_div_up(params->count, LAP_BASELINE_THREADS);
    params->offset[0] = lap_bind(launch, lap_group_output(group)).offset;
    params->offset[1] = lap_bind(launch, &node.inputs[0]).offset;
    params->offset[2] = (uint32_t)node.inputs[1].offset;
    bool wide[3];
    for (int i = 0; i < 3; i++) {
        wide[i] = is_wide(&nest, i, params->offset[i]);
        if (i) params->step[i - 1] = (uint32_t)nest.stride[i][0];
        for (int axis = 1; axis < nest.rank; axis++)
            params->stride[3 * (axis - 1) + i] = (uint32_t)nest.stride[i][axis];
    }
    for (int axis = 0; axis < LAP_CHAIN_AXES - 1; axis++) params->size[axis] = (uint32_t)nest.size[axis];
    lap_gpu_chain_bind(&chain, wide, limits, &launches->kernel);
    return true;
}
