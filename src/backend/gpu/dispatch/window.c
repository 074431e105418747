// Launch builders for convolutions and pools.
#include <assert.h>
#include <string.h>

#include "backend/gpu/dispatch/builders.h"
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

static size_t pixels_of(const lap_node *node) {
    return lap_shape_elements(&node->output.shape) / lap_size_of(&node->output, 1);
}

static void bind_window(lap_launch *launch, const lap_group *group, const lap_window *window) {
    const lap_node *node = group->main;
    struct lap_window_params *params = &launch->params.window;
    memcpy(&launch->program.constants[LAP_WINDOW], window, sizeof *window);
    params->pixels = (uint32_t)pixels_of(node);
    params->channels = lap_size_of(&node->output, 1);
    for (int axis = 0; axis < LAP_SPATIAL_AXES; axis++) {
        params->input_size[axis] = lap_size_of(&node->inputs[0], 2 + axis);
        params->output_size[axis] = lap_size_of(&node->output, 2 + axis);
    }
    params->y_offset = lap_bind(launch, lap_group_output(group)).offset;
    params->x = bind_image(launch, &node->inputs[0]);
}

static void bind_convolution(lap_launch *launch, const lap_group *group) {
    const lap_node *node = group->main;
    const lap_convolution *settings = &node->convolution;
    struct lap_window_params *params = &launch->params.window;
    bind_window(launch, group, &settings->window);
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

// Whether four neighbours along `axis` lie together, at a multiple of 16 bytes.
static bool has_quads(const lap_value *value, int axis) {
    for (int other = 0; other < value->shape.rank; other++)
        if (other != axis && value->shape.size[other] > 1 && value->stride[other] % 4 != 0) return false;
    return value->stride[axis] == 1 && value->offset % 4 == 0;
}

static void bind_epilogue(lap_launch *launch, const lap_group *group) {
    static const uint32_t activations[LAP_FN_COUNT] = {
        [LAP_FN_CLAMP] = LAP_ACTIVATE_CLAMP,     [LAP_FN_HARDSWISH] = LAP_ACTIVATE_HARDSWISH,
        [LAP_FN_SILU] = LAP_ACTIVATE_SILU,       [LAP_FN_GELU] = LAP_ACTIVATE_GELU,
        [LAP_FN_SIGMOID] = LAP_ACTIVATE_SIGMOID, [LAP_FN_FAKE_QUANTIZE] = LAP_ACTIVATE_FAKE_QUANTIZE,
    };
    const lap_value *residual = lap_group_residual(group);
    const lap_node *activation = group->epilogues[residual != NULL];
    lap_bind(launch, residual ? residual : &group->main->inputs[0]);
    launch->program.constants[LAP_RESIDUAL] = residual != NULL;
    if (!activation) return;
    launch->program.constants[LAP_ACTIVATION] = activations[activation->function];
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

    // A thread with more pixels reuses each weight more. But if that leaves too few threads, a team of them
    // first splits the input channels, and then each takes only one pixel.
    size_t wanted = limits->discrete ? DISCRETE_THREADS : MOBILE_THREADS, team = 1;
    size_t pixels = limits->few_registers ? MOST_PIXELS / 2 : MOST_PIXELS; // V3D and Mali would spill
    while (quads * lap_div_up(pixels_of(node), pixels) * team < wanted && team < MOST_TEAM &&
           team * 16 <= inputs)
        team *= 2;
    if (quads * lap_div_up(pixels_of(node), pixels) * team < wanted / 2) pixels = 1;

    lap_launch *launch = lap_add_flat_launch(launches, &lap_shader_convolution_vector,
                                             quads * lap_div_up(pixels_of(node), pixels) * team);
    bind_convolution(launch, group);
    bind_epilogue(launch, group);
    bool wide_inputs = has_quads(&node->inputs[0], 1) && (depthwise ? width : inputs) % 4 == 0;
    bool wide_outputs = has_quads(&node->inputs[1], 0) && width % 4 == 0;
    uint32_t *constants = launch->program.constants;
    constants[LAP_ALIGNED] = (wide_inputs ? LAP_WIDE_INPUTS : 0) | (wide_outputs ? LAP_WIDE_OUTPUTS : 0);
    constants[LAP_DEPTHWISE] = depthwise;
    constants[LAP_TOKENS] = (uint32_t)pixels;
    constants[LAP_TEAM] = (uint32_t)team;
    return true;
}

bool lap_launch_pool(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    lap_launch *launch =
        lap_add_flat_launch(launches, &lap_shader_pool, lap_shape_elements(&node->output.shape));
    bind_window(launch, group, &node->window);
    launch->program.constants[LAP_MODE] = node->reduction;
    return true;
}
