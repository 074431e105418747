// Launch builders for the layers that end in a chain of maps: those of statically quantized models, and float
// ones in f16.
#include <math.h>

#include "backend/gpu/dispatch/chain.h"
#include "backend/gpu/dispatch/filters.h"
#include "backend/gpu/dispatch/window.h"
#include "backend/quantized.h"
#include "shaders.h"

enum { MOST_PIXELS = 4, MOST_TEAM = 16, TAPS_FOR_A_THREAD = 8 };

// The epilogues' operands are laid out like the output.
static bool bind_chain(lap_gpu_chain *chain, const lap_group *group, bool wide_inputs, bool wide_outputs,
                       const lap_gpu_limits *limits, lap_launches *launches) {
    wide_outputs &= lap_group_output(group)->offset % 4 == 0;
    lap_gpu_chain_bind(chain, (bool[]){wide_outputs, wide_inputs, wide_outputs}, limits, &launches->kernel);
    return !chain->other || !lap_is_one_number(chain->other);
}

// A linear layer is a 1x1 convolution of a row of pixels, one for each token.
static lap_node as_convolution(const lap_node *linear) {
    lap_node node = *linear;
    node.convolution = (lap_convolution){.window = {{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {1, 1, 1}},
                                         .groups = 1,
                                         .low = -INFINITY,
                                         .high = INFINITY};
    for (int i = 0; i < 2; i++) {
        lap_value *x = i ? &node.output : &node.inputs[0];
        *x = (lap_value){x->storage,
                         x->type,
                         LAP_SHAPE(1, x->shape.size[1], 1, 1, x->shape.size[0]),
                         {0, x->stride[1], 0, 0, x->stride[0]},
                         x->offset};
    }
    return node;
}

static void bind_weights(lap_launch *launch, const lap_group *group, const lap_value *bias) {
    const lap_node *node = group->main;
    lap_operand filters = {node->inputs[1].storage, .filters_of = node};
    launch->operands[launch->program.bindings++] = filters;
    launch->program.constants[LAP_HAS_BIAS] = bias != NULL;
    if (!bias) {
        launch->operands[launch->program.bindings++] = filters;
        return;
    }
    launch->params.layer.bias_offset = lap_bind(launch, bias).offset;
    launch->program.constants[LAP_BIAS_STRIDE] = (uint32_t)bias->stride[bias->shape.rank - 1];
}

static bool launch_layer(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    bool is_linear = group->main->op == LAP_OP_LINEAR;
    if (is_linear ? !lap_value_is_contiguous(&group->main->output) : group->main->convolution.transposed)
        return false;
    lap_node node = is_linear ? as_convolution(group->main) : *group->main;
    lap_filter_layout filters = lap_filters_of(group->main);
    const lap_value *x = &node.inputs[0], *bias = is_linear ? lap_linear_bias(group) : &node.inputs[2];
    int64_t inputs = x->shape.size[1] / filters.groups, width = filters.size[0] / filters.groups;
    if ((filters.groups > 1 && width < 4) || lap_filters_bytes(&filters) > limits->binding_bytes)
        return false;

    bool takes_sixteen =
        inputs % 16 == 0 && (filters.is_f16 || (x->storage->codes && lap_has_runs(x, 1, 16)));
    size_t quads = takes_sixteen ? 4 : 1, steps = lap_div_up((size_t)inputs, 4 * quads);
    lap_sharing most = {limits->few_registers ? MOST_PIXELS / 2 : MOST_PIXELS,
                        .team = LAP_MIN(takes_sixteen ? steps : steps / 2, MOST_TEAM)};
    const lap_shader *shader =
        filters.is_f16 ? &lap_shader_convolution_half : &lap_shader_integer_convolution;
    lap_sharing sharing = lap_share_pixels(&node, lap_filters_quads(&filters), most, limits);
    lap_launch *launch = lap_add_flat_launch(launches, shader, sharing.threads);
    struct lap_layer_params *params = &launch->params.layer;
    lap_bind_window(launch, &node, lap_group_output(group), &node.convolution.window);
    launch->depth = params->group_inputs = (uint32_t)inputs;
    launch->shared_bytes = sharing.team > 1 ? sharing.pixels * LAP_BASELINE_THREADS * sizeof(int32_t[4]) : 0;
    params->group_outputs = (uint32_t)width;
    params->chain.zeros = (uint32_t)(uint8_t)filters.shift << 24;
    uint32_t *constants = launch->program.constants;
    constants[LAP_TOKENS] = (uint32_t)sharing.pixels;
    constants[LAP_TEAM] = (uint32_t)sharing.team;
    constants[LAP_QUADS] = (uint32_t)quads;
    constants[LAP_SHIFTED] = filters.shift != 0;
    constants[LAP_DEPTHWISE] = filters.is_depthwise != 0;

    lap_gpu_chain chain = {launch, .params = &params->chain};
    const lap_node *const *maps = group->epilogues + (is_linear && bias);
    const lap_node *last = is_linear && bias ? group->epilogues[0] : group->main;
    if (!lap_gpu_chain_add(&chain, &last->output, node.convolution.low, node.convolution.high, maps) ||
        !bind_chain(&chain, group, inputs % 4 == 0 && lap_has_runs(x, 1, 4), width % 4 == 0, limits,
                    launches))
        return false;
    bind_weights(launch, group, bias);
    return true;
}

bool lap_launch_integer_convolution(const lap_group *group, const lap_gpu_limits *limits,
                                    lap_launches *launches) {
    return lap_has_integer_operands(group->main) && launch_layer(group, limits, launches);
}

// A depthwise layer, or a GEMV, has too few products for each load to gain anything. Matrices of other types
// than f32 have kernels of their own.
bool lap_launch_convolution_half(const lap_group *group, const lap_gpu_limits *limits,
                                 lap_launches *launches) {
    const lap_value *x = &group->main->inputs[0], *weight = &group->main->inputs[1];
    bool pays =
        group->main->op == LAP_OP_LINEAR ? x->shape.size[0] > LAP_FEW_TOKENS : weight->shape.size[1] > 1;
    return pays && weight->storage->kind == LAP_CONSTANT && weight->type == LAP_F32 &&
           !weight->storage->quant.scale && !x->storage->quant.scale && launch_layer(group, limits, launches);
}

bool lap_launch_pool_chain(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    lap_node node;
    if (!lap_as_integer_pool(group->main, &node)) return false;
    const lap_value *x = &node.inputs[0];
    const int32_t *size = node.window.size;
    size_t channels = lap_size_of(x, 1);
    double taps = (double)size[0] * size[1] * size[2];
    if (taps > LAP_MAX_INTEGER_TERMS || !lap_shape_elements(&x->shape)) return false;

    lap_sharing most = {1, .team = LAP_MIN((size_t)taps / TAPS_FOR_A_THREAD, LAP_BASELINE_THREADS)};
    lap_sharing sharing = lap_share_pixels(&node, lap_div_up(channels, 4), most, limits);
    lap_launch *launch = lap_add_flat_launch(launches, &lap_shader_pool_chain, sharing.threads);
    lap_bind_window(launch, &node, lap_group_output(group), &node.window);
    launch->program.constants[LAP_MODE] = node.reduction;
    launch->program.constants[LAP_TEAM] = (uint32_t)sharing.team;
    lap_gpu_chain chain = {launch, .params = &launch->params.layer.chain};
    return lap_gpu_chain_add(&chain, &node.output, -INFINITY, INFINITY, group->epilogues) &&
           bind_chain(&chain, group, channels % 4 == 0 && lap_has_runs(x, 1, 4), channels % 4 == 0, limits,
                      launches);
}
