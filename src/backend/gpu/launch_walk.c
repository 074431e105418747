// The primitives that walk over strided operands: maps, the operators on lines, and batched matmul.
#include <assert.h>
#include <string.h>

#include "backend/gpu/planners.h"
#include "base/arith.h"
#include "graph/walk.h"
#include "shaders.h"

enum {
    TILE = 64,            // rows and columns of a workgroup of a product
    SHORT_LINE = 64,      // one thread takes it alone
    LONGEST_LOOP = 16384, // for one thread: drivers reset or cut off long loops
};

static_assert(LAP_MAX_RANK == LAP_WALK_AXES + 1, "only a map can have an axis too many");

static void pack_strides(const lap_walk *walk, int operand, uint32_t strides[LAP_WALK_AXES]) {
    for (int axis = 0; axis < walk->rank - 1; axis++) strides[axis] = (uint32_t)walk->stride[operand][axis];
    strides[LAP_WALK_AXES - 1] = (uint32_t)walk->stride[operand][walk->rank - 1];
}

// Binds the output and up to two inputs. False if the walk is too long.
static bool bind_walk(lap_launch *launch, const lap_node *node, const lap_walk *walk,
                      struct lap_walk_params *params) {
    if (walk->count > INT32_MAX) return false;
    launch->program.constants[LAP_ELEMENT] = lap_element_of(node->inputs[0].type);
    params->count = (uint32_t)walk->count;
    for (int axis = 0; axis < LAP_WALK_AXES - 1; axis++)
        params->size[axis] = axis < walk->rank - 1 ? (uint32_t)walk->size[axis] : 1;
    for (int i = 0; i <= LAP_MIN(node->input_count, 2); i++) {
        params->offset[i] = lap_bind(launch, i == 0 ? &node->output : &node->inputs[i - 1]).offset;
        pack_strides(walk, i, &params->stride[i * LAP_WALK_AXES]);
    }
    return true;
}

static void take_sixth_axis(lap_walk *walk, uint32_t *constants) {
    *constants++ = (uint32_t)walk->size[0];
    walk->rank--;
    memmove(walk->size, walk->size + 1, (size_t)walk->rank * sizeof *walk->size);
    for (int i = 0; i < LAP_WALK_OPERANDS; i++) {
        *constants++ = (uint32_t)walk->stride[i][0];
        memmove(walk->stride[i], walk->stride[i] + 1, (size_t)walk->rank * sizeof *walk->stride[i]);
    }
}

bool lap_launch_map(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    lap_walk walk = lap_walk_node(node, 0);
    lap_launch *launch = lap_add_flat_launch(launches, &lap_shader_map, walk.count);
    struct lap_map_params *params = &launch->params.map;
    if (walk.rank > LAP_WALK_AXES) take_sixth_axis(&walk, &launch->program.constants[LAP_SIXTH_AXIS]);
    if (!bind_walk(launch, node, &walk, &params->walk)) return false;
    // An input that the function lacks is the first again, with strides of 0.
    const lap_value *last = &node->inputs[node->input_count - 1];
    if (node->input_count == 1) params->walk.offset[2] = lap_bind(launch, last).offset;
    params->third_offset = lap_bind(launch, last).offset;
    pack_strides(&walk, 3, params->third_stride);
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
    lap_walk walk = lap_walk_node(node, 1);
    lap_launch *launch = lap_add_flat_launch(launches, shader, walk.count * threads_per_line);
    struct lap_line_params *params = &launch->params.line;
    int last = node->output.shape.rank - 1;
    launch->program.constants[LAP_MODE] = mode;
    params->input_size = line_size(&node->inputs[0]);
    params->output_size = line_size(&node->output);
    launch->depth = LAP_MAX(LAP_MAX(params->input_size, params->output_size), 1);
    params->step[0] = (uint32_t)node->output.stride[last];
    for (int i = 0; i < node->input_count; i++) params->step[1 + i] = (uint32_t)node->inputs[i].stride[last];
    return bind_walk(launch, node, &walk, &params->walk) && walk.count * threads_per_line <= INT32_MAX;
}

// For the kernels of team.glsl.
static bool plan_teams(const lap_node *node, const lap_shader *shader, uint32_t mode,
                       lap_launches *launches) {
    uint32_t size = line_size(&node->inputs[0]), team = size <= SHORT_LINE ? 1 : LAP_FLOOR_THREADS;
    bool fits = plan_lines(node, shader, mode, team, launches);
    launches->items[0].program.constants[LAP_TEAM] = team;
    return fits && size / team <= LONGEST_LOOP;
}

bool lap_launch_reduce(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    return plan_teams(node, &lap_shader_reduce, node->reduction, launches);
}

bool lap_launch_scan(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    return plan_teams(step->node[LAP_ROLE_MAIN], &lap_shader_scan, 0, launches);
}

bool lap_launch_softmax(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    return plan_teams(node, &lap_shader_softmax, node->softmax, launches);
}

bool lap_launch_argsort(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    uint32_t size = line_size(&node->output);
    return plan_lines(node, &lap_shader_argsort, node->descending, size, launches) && size <= LONGEST_LOOP;
}

bool lap_launch_gather(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    return plan_lines(node, &lap_shader_gather, 0, line_size(&node->output), launches);
}

bool lap_launch_scatter(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    uint32_t size = line_size(&node->inputs[0]);
    if (!node->accumulate) return plan_lines(node, &lap_shader_scatter, false, size, launches);
    return plan_lines(node, &lap_shader_scatter, true, 1, launches) && size <= LONGEST_LOOP;
}

bool lap_launch_matmul_batched(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    const lap_value *a = &node->inputs[0], *b = &node->inputs[1];
    int row = a->shape.rank - 2;
    struct lap_batched_params params = {.m = lap_size_of(a, row), .n = line_size(b), .k = line_size(a)};
    for (int i = 0; i < 2; i++) {
        params.a_stride[i] = (uint32_t)a->stride[row + i];
        params.b_stride[i] = (uint32_t)b->stride[row + i];
    }
    lap_walk walk = lap_walk_node(node, 2);
    size_t groups = walk.count * lap_div_up(params.m, TILE) * lap_div_up(params.n, TILE);
    lap_launch *launch = lap_add_launch(launches, &lap_shader_matmul_batched, LAP_FLOOR_THREADS, groups);
    bool fits = bind_walk(launch, node, &walk, &params.walk);
    launch->params.batched = params;
    launch->depth = LAP_MAX(params.k, 1);
    return fits && lap_value_is_contiguous(&node->output);
}
