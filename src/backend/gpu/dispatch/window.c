// Launch builders for convolutions and pools.
#include "backend/gpu/dispatch/window.h"

#include <assert.h>
#include <string.h>

#include "base/arith.h"
#include "shaders.h"

enum {
    MOST_PIXELS = 4, // for one thread
    MOST_TEAM = 16,
    // Threads that keep a GPU busy.
    DISCRETE_THREADS = 65536,
    MOBILE_THREADS = 4096,
};

static_assert(sizeof(lap_window) == (LAP_CONSTANT_COUNT - LAP_WINDOW) * sizeof(uint32_t),
              "a constant for each field");

static struct lap_image_view bind_image(lap_launch *launch, const lap_value *value) {
    struct lap_image_view image = {.offset = lap_bind(launch, value).offset};
    for (size_t axis = 0; axis < LAP_COUNT(image.stride); axis++)
        image.stride[axis] = (uint32_t)value->stride[axis];
    return image;
}

size_t lap_pixels_of(const lap_node *node) {
    return lap_shape_elements(&node->output.shape) / lap_size_of(&node->output, 1);
}

void lap_bind_window(lap_launch *launch, const lap_node *node, const lap_value *output,
                     const lap_window *window) {
    struct lap_window_params *params = &launch->params.window;
    memcpy(&launch->program.constants[LAP_WINDOW], window, sizeof *window);
    params->pixels = (uint32_t)lap_pixels_of(node);
    params->channels = lap_size_of(&node->output, 1);
    for (int axis = 0; axis < LAP_SPATIAL_AXES; axis++) {
        params->input_size[axis] = lap_size_of(&node->inputs[0], 2 + axis);
        params->output_size[axis] = lap_size_of(&node->output, 2 + axis);
    }
    params->y_offset = lap_bind(launch, output).offset;
    params->x = bind_image(launch, &node->inputs[0]);
}

static void bind_convolution(lap_launch *launch, const lap_group *group) {
    const lap_node *node = group->main;
    const lap_convolution *settings = &node->convolution;
    struct lap_window_params *params = &launch->params.window;
    lap_bind_window(launch, node, lap_group_output(group), &settings->window);
    launch->program.constants[LAP_MODE] = settings->transposed;
    params->group_inputs = lap_size_of(&node->inputs[1], 1);
    launch->depth = LAP_MAX(params->group_inputs, 1);
    params->group_outputs = params->channels / (uint32_t)settings->groups;
    params->weight = bind_image(launch, &node->inputs[1]);
    struct lap_view bias = lap_bind(launch, &node->inputs[2]);
    params->bias_offset = bias.offset;
    params->bias_stride = bias.stride;
    params->low = settings->low;
    params->high = settings->high;
}

bool lap_launch_convolution(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    bind_convolution(
        lap_add_flat_launch(launches, &lap_shader_convolution, lap_shape_elements(&node->output.shape)),
        group);
    return true;
}

bool lap_has_runs(const lap_value *value, int axis, int64_t elements) {
    for (int other = 0; other < value->shape.rank; other++)
        if (other != axis && value->shape.size[other] > 1 && value->stride[other] % elements != 0)
            return false;
    return value->stride[axis] == 1 && value->offset % elements == 0;
}

// A thread with more pixels reuses each weight more. But if that leaves too few threads, a team of them first
// splits each sum, and then each takes only one pixel.
lap_sharing lap_share_pixels(const lap_node *node, size_t quads, lap_sharing most,
                             const lap_gpu_limits *limits) {
    size_t wanted = limits->discrete ? DISCRETE_THREADS : MOBILE_THREADS, team = 1;
    size_t items = quads * lap_div_up(lap_pixels_of(node), most.pixels);
    while (items * team < wanted && 2 * team <= most.team) team *= 2;
    if (items * team < wanted / 2) return (lap_sharing){1, team, quads * lap_pixels_of(node) * team};
    return (lap_sharing){most.pixels, team, items * team};
}

static void bind_epilogue(lap_launch *launch, const lap_group *group) {
    const lap_value *residual = lap_group_residual(group);
    const lap_node *activation = group->epilogues[residual != NULL];
    lap_bind(launch, residual ? residual : &group->main->inputs[0]);
    launch->program.constants[LAP_RESIDUAL] = residual != NULL;
    if (!activation) return;
    launch->program.constants[LAP_ACTIVATION] = lap_activation_of(activation->function);
    launch->params.window.alpha = activation->alpha;
    launch->params.window.beta = activation->beta;
}

bool lap_launch_convolution_vector(const lap_group *group, const lap_gpu_limits *limits,
                                   lap_launches *launches) {
    const lap_node *node = group->main;
    size_t channels = lap_size_of(&node->output, 1), sets = (size_t)node->convolution.groups;
    size_t inputs = lap_size_of(&node->inputs[1], 1);
    bool depthwise = inputs == 1 && channels == sets;
    size_t width = depthwise ? channels : channels / sets, quads = channels / width * lap_div_up(width, 4);

    lap_sharing most = {limits->few_registers ? MOST_PIXELS / 2 : MOST_PIXELS, // V3D and Mali would spill
                        .team = LAP_MIN(inputs / 8, MOST_TEAM)};
    lap_sharing sharing = lap_share_pixels(node, quads, most, limits);
    lap_launch *launch = lap_add_flat_launch(launches, &lap_shader_convolution_vector, sharing.threads);
    bind_convolution(launch, group);
    bind_epilogue(launch, group);
    bool wide_inputs = lap_has_runs(&node->inputs[0], 1, 4) && (depthwise ? width : inputs) % 4 == 0;
    bool wide_outputs = lap_has_runs(&node->inputs[1], 0, 4) && width % 4 == 0;
    uint32_t *constants = launch->program.constants;
    constants[LAP_ALIGNED] = (wide_inputs ? LAP_WIDE_INPUTS : 0) | (wide_outputs ? LAP_WIDE_OUTPUTS : 0);
    constants[LAP_DEPTHWISE] = depthwise;
    constants[LAP_TOKENS] = (uint32_t)sharing.pixels;
    constants[LAP_TEAM] = (uint32_t)sharing.team;
    return true;
}

bool lap_launch_pool(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    lap_launch *launch =
        lap_add_flat_launch(launches, &lap_shader_pool, lap_shape_elements(&node->output.shape));
    lap_bind_window(launch, node, lap_group_output(group), &node->window);
    launch->program.constants[LAP_MODE] = node->reduction;
    return true;
}
