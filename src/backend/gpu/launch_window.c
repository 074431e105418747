// Convolutions and pools.
#include <assert.h>
#include <string.h>

#include "backend/gpu/planners.h"
#include "base/arith.h"
#include "shaders.h"

enum { FEW_OUTPUTS = 8 }; // below this many channels, a tile would be mostly empty

static_assert(sizeof(lap_window) == (LAP_CONSTANT_COUNT - LAP_WINDOW) * sizeof(uint32_t),
              "a constant for each field");

static struct lap_image bind_image(lap_launch *launch, const lap_value *value) {
    struct lap_image image = {.offset = lap_bind(launch, value).offset};
    for (size_t axis = 0; axis < LAP_COUNT(image.stride); axis++)
        image.stride[axis] = (uint32_t)value->stride[axis];
    return image;
}

static size_t pixels_of(const lap_node *node) {
    return lap_shape_elements(&node->output.shape) / lap_size_of(&node->output, 1);
}

static void bind_window(lap_launch *launch, const lap_node *node, const lap_window *window) {
    struct lap_window_params *params = &launch->params.window;
    memcpy(&launch->program.constants[LAP_WINDOW], window, sizeof *window);
    params->pixels = (uint32_t)pixels_of(node);
    params->channels = lap_size_of(&node->output, 1);
    for (int axis = 0; axis < LAP_SPATIAL_AXES; axis++) {
        params->input_size[axis] = lap_size_of(&node->inputs[0], 2 + axis);
        params->output_size[axis] = lap_size_of(&node->output, 2 + axis);
    }
    params->y_offset = lap_bind(launch, &node->output).offset;
    params->x = bind_image(launch, &node->inputs[0]);
}

static void bind_convolution(lap_launch *launch, const lap_node *node) {
    const lap_convolution *settings = &node->convolution;
    struct lap_window_params *params = &launch->params.window;
    bind_window(launch, node, &settings->window);
    launch->program.constants[LAP_MODE] = settings->transposed;
    params->group_inputs = lap_size_of(&node->inputs[1], 1);
    params->group_outputs = params->channels / (uint32_t)settings->groups;
    params->weight = bind_image(launch, &node->inputs[1]);
    struct lap_view bias = lap_bind(launch, &node->inputs[2]);
    params->bias_offset = bias.offset;
    params->bias_stride = bias.stride;
    params->low = settings->low;
    params->high = settings->high;
}

bool lap_launch_convolution(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    bind_convolution(
        lap_add_flat_launch(launches, &lap_shader_convolution, lap_shape_elements(&node->output.shape)),
        node);
    return lap_step_output(step) == &node->output;
}

bool lap_launch_convolution_tiled(const lap_step *step, const lap_gpu_limits *limits,
                                  lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    size_t sets = (size_t)node->convolution.groups, outputs = lap_size_of(&node->output, 1) / sets;
    size_t groups = sets * lap_div_up(pixels_of(node), LAP_GEMM_TILE) * lap_div_up(outputs, LAP_GEMM_TILE);
    bind_convolution(lap_add_launch(launches, &lap_shader_convolution_tiled, LAP_FLOOR_THREADS, groups),
                     node);
    return outputs >= FEW_OUTPUTS && lap_step_output(step) == &node->output;
}

bool lap_launch_pool(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    lap_launch *launch =
        lap_add_flat_launch(launches, &lap_shader_pool, lap_shape_elements(&node->output.shape));
    bind_window(launch, node, &node->window);
    launch->program.constants[LAP_MODE] = node->reduction;
    return true;
}
