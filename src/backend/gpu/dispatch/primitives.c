// Launch builders for the primitives on strided operands: maps, the operators along the last axis, and
// batched GEMM.
#include <assert.h>
#include <string.h>

#include "backend/gpu/dispatch/builders.h"
#include "base/arith.h"
#include "graph/loop_nest.h"
#include "shaders.h"

enum {
    TILE = 64,            // rows and columns of a workgroup's GEMM tile
    SHORT_LINE = 64,      // one thread takes it alone
    LONGEST_LOOP = 16384, // for one thread: drivers reset or cut off long loops
};

static_assert(LAP_MAX_RANK == LAP_NEST_AXES + 1, "only a map can have an axis too many");

static void pack_strides(const lap_loop_nest *nest, int operand, uint32_t strides[LAP_NEST_AXES]) {
    for (int axis = 0; axis < nest->rank - 1; axis++) strides[axis] = (uint32_t)nest->stride[operand][axis];
    strides[LAP_NEST_AXES - 1] = (uint32_t)nest->stride[operand][nest->rank - 1];
}

// Binds the output and up to two inputs. False if the loop nest is too long.
static bool bind_nest(lap_launch *launch, const lap_node *node, const lap_loop_nest *nest,
                      struct lap_nest_params *params) {
    if (nest->count > INT32_MAX) return false;
    launch->program.constants[LAP_ELEMENT] = lap_element_of(node->inputs[0].type);
    params->count = (uint32_t)nest->count;
    for (int axis = 0; axis < LAP_NEST_AXES - 1; axis++)
        params->size[axis] = axis < nest->rank - 1 ? (uint32_t)nest->size[axis] : 1;
    for (int i = 0; i <= LAP_MIN(node->input_count, 2); i++) {
        params->offset[i] = lap_bind(launch, i == 0 ? &node->output : &node->inputs[i - 1]).offset;
        pack_strides(nest, i, &params->stride[i * LAP_NEST_AXES]);
    }
    return true;
}

static void take_sixth_axis(lap_loop_nest *nest, uint32_t *constants) {
    *constants++ = (uint32_t)nest->size[0];
    nest->rank--;
    memmove(nest->size, nest->size + 1, (size_t)nest->rank * sizeof *nest->size);
    for (int i = 0; i < LAP_NEST_OPERANDS; i++) {
        *constants++ = (uint32_t)nest->stride[i][0];
        memmove(nest->stride[i], nest->stride[i] + 1, (size_t)nest->rank * sizeof *nest->stride[i]);
    }
}

bool lap_launch_map(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    lap_loop_nest nest = lap_nest_node(node, 0);
    lap_launch *launch = lap_add_flat_launch(launches, &lap_shader_map, nest.count);
    struct lap_map_params *params = &launch->params.map;
    if (nest.rank > LAP_NEST_AXES) take_sixth_axis(&nest, &launch->program.constants[LAP_SIXTH_AXIS]);
    if (!bind_nest(launch, node, &nest, &params->nest)) return false;
    // An input that the function lacks is the first again, with strides of 0.
    const lap_value *last = &node->inputs[node->input_count - 1];
    if (node->input_count == 1) params->nest.offset[2] = lap_bind(launch, last).offset;
    params->third_offset = lap_bind(launch, last).offset;
    pack_strides(&nest, 3, params->third_stride);
    params->alpha = node->alpha;
    params->beta = node->beta;
    launch->program.constants[LAP_MODE] = node->function;
    return true;
}

static uint32_t line_size(const lap_value *value) {
    return lap_size_of(value, value->shape.rank - 1);
}

static bool plan_lines(const lap_node *node, const lap_shader *shader, uint32_t mode, size_t threads_per_line,
                       lap_launches *launches) {
    lap_loop_nest nest = lap_nest_node(node, 1);
    lap_launch *launch = lap_add_flat_launch(launches, shader, nest.count * threads_per_line);
    struct lap_line_params *params = &launch->params.line;
    int last = node->output.shape.rank - 1;
    launch->program.constants[LAP_MODE] = mode;
    params->input_size = line_size(&node->inputs[0]);
    params->output_size = line_size(&node->output);
    launch->depth = LAP_MAX(LAP_MAX(params->input_size, params->output_size), 1);
    params->step[0] = (uint32_t)node->output.stride[last];
    for (int i = 0; i < node->input_count; i++) params->step[1 + i] = (uint32_t)node->inputs[i].stride[last];
    return bind_nest(launch, node, &nest, &params->nest) && nest.count * threads_per_line <= INT32_MAX;
}

// For the kernels of team.glsl.
static bool plan_teams(const lap_node *node, const lap_shader *shader, uint32_t mode,
                       lap_launches *launches) {
    uint32_t size = line_size(&node->inputs[0]), team = size <= SHORT_LINE ? 1 : LAP_BASELINE_THREADS;
    bool fits = plan_lines(node, shader, mode, team, launches);
    launches->items[0].program.constants[LAP_TEAM] = team;
    return fits && size / team <= LONGEST_LOOP;
}

bool lap_launch_reduce(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    return plan_teams(node, &lap_shader_reduce, node->reduction, launches);
}

bool lap_launch_scan(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    return plan_teams(group->main, &lap_shader_scan, 0, launches);
}

bool lap_launch_softmax(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    return plan_teams(node, &lap_shader_softmax, node->softmax, launches);
}

bool lap_launch_argsort(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    uint32_t size = line_size(&node->output);
    return plan_lines(node, &lap_shader_argsort, node->descending, size, launches) && size <= LONGEST_LOOP;
}

bool lap_launch_gather(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    return plan_lines(node, &lap_shader_gather, 0, line_size(&node->output), launches);
}

bool lap_launch_scatter(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    uint32_t size = line_size(&node->inputs[0]);
    if (!node->accumulate) return plan_lines(node, &lap_shader_scatter, false, size, launches);
    return plan_lines(node, &lap_shader_scatter, true, 1, launches) && size <= LONGEST_LOOP;
}

bool lap_launch_matmul_batched(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = group->main;
    const lap_value *a = &node->inputs[0], *b = &node->inputs[1];
    int row = a->shape.rank - 2;
    struct lap_batched_params params = {.m = lap_size_of(a, row), .n = line_size(b), .k = line_size(a)};
    for (int i = 0; i < 2; i++) {
        params.a_stride[i] = (uint32_t)a->stride[row + i];
        params.b_stride[i] = (uint32_t)b->stride[row + i];
    }
    lap_loop_nest nest = lap_nest_node(node, 2);
    size_t workgroups = nest.count * lap_div_up(params.m, TILE) * lap_div_up(params.n, TILE);
    lap_launch *launch =
        lap_add_launch(launches, &lap_shader_matmul_batched, LAP_BASELINE_THREADS, workgroups);
    bool fits = bind_nest(launch, node, &nest, &params.nest);
    launch->params.batched = params;
    launch->depth = LAP_MAX(params.k, 1);
    return fits && lap_value_is_contiguous(&node->output);
}
