#include "backend/gpu/planners.h"
#include "base/arith.h"
#include "shaders.h"

enum {
    // Keys for one workgroup. The bound keeps its loops short: drivers reset or cut off long ones.
    LONGEST_SPAN = 2048,
    // One token fills a GPU only if its keys are spread, but joining the splits costs a dispatch.
    SHORTEST_SPAN = 256,
    MOST_UNSPLIT_KEYS = 512,
    FEW_TOKEN_SPLITS = 16,
    TILE = 32,
    MAX_HEAD_SIZE = 1024,
};

static const lap_value *query_of(const lap_step *step) {
    return &step->node[LAP_ROLE_MAIN]->inputs[0];
}

static size_t span_of(size_t tokens, size_t keys) {
    if (tokens > LAP_FEW_TOKENS || keys <= MOST_UNSPLIT_KEYS) return LONGEST_SPAN;
    return LAP_MIN(lap_round_up(lap_div_up(keys, FEW_TOKEN_SPLITS), SHORTEST_SPAN), LONGEST_SPAN);
}

static void add_merge(const lap_node *node, struct lap_attention_params params, lap_launches *launches) {
    uint32_t size = lap_size_of(&node->output, 2);
    size_t rows = (size_t)params.tokens * params.heads;
    lap_launch *launch = lap_add_flat_launch(launches, &lap_shader_attention_merge, rows * size);
    launch->program.constants[LAP_HEAD_SIZE] = size;
    params.y = lap_bind(launch, &node->output);
    lap_bind(launch, NULL);
    launch->params.attention = params;
    launches->scratch_bytes = rows * params.splits * (size + 2) * sizeof(float);
}

// A workgroup takes one head and split, and `block` tokens.
static lap_launch *plan(const lap_step *step, const lap_shader *shader, uint32_t threads, size_t block,
                        lap_launches *launches) {
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    const lap_value *query = query_of(step), *keys = &node->inputs[1];
    struct lap_attention_params params = {
        .tokens = lap_size_of(query, 0), .heads = lap_size_of(query, 1), .scale = node->scale};
    params.heads_per_key = params.heads / lap_size_of(keys, 1);
    params.span = (uint32_t)span_of(params.tokens, lap_size_of(keys, 0));
    params.splits = (uint32_t)lap_div_up(lap_size_of(keys, 0), params.span);

    size_t groups = lap_div_up(params.tokens, block) * params.heads * params.splits;
    lap_launch *launch = lap_add_launch(launches, shader, threads, groups);
    launch->program.constants[LAP_HEAD_SIZE] = lap_size_of(query, 2);
    launch->program.constants[LAP_CACHE] = lap_element_of(keys->type);
    launch->depth = LAP_MIN(params.span, lap_size_of(keys, 0));
    params.y = lap_bind(launch, params.splits == 1 ? &node->output : NULL);
    params.query = lap_bind(launch, query);
    params.keys = lap_bind(launch, keys);
    params.values_offset = lap_bind(launch, &node->inputs[2]).offset;
    params.position = lap_bind_position(launch, &node->inputs[3]);
    launch->params.attention = params;
    if (params.splits > 1) add_merge(node, params, launches);
    return launch;
}

bool lap_launch_attention(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    plan(step, &lap_shader_attention, LAP_FLOOR_THREADS, 1, launches);
    return lap_size_of(query_of(step), 2) <= MAX_HEAD_SIZE;
}

// The fast kernels read an f16 or 8-bit cache eight columns at a time.
static bool has_wide_loads(const lap_step *step) {
    const lap_value *inputs = step->node[LAP_ROLE_MAIN]->inputs;
    return inputs[1].type != LAP_F32 && lap_rows_align(&inputs[0], 4) && lap_rows_align(&inputs[1], 8) &&
           lap_rows_align(&inputs[2], 8);
}

bool lap_launch_attention_subgroup(const lap_step *step, const lap_gpu_limits *limits,
                                   lap_launches *launches) {
    size_t lanes = lap_power_of_two(lap_size_of(query_of(step), 2) / 8);
    uint32_t threads = limits->discrete ? 2 * LAP_FLOOR_THREADS : LAP_FLOOR_THREADS;
    lap_launch *launch = plan(step, &lap_shader_attention_subgroup, threads, 1, launches);
    launch->program.constants[LAP_MODE] = (uint32_t)lanes;
    launch->shared_bytes = ((size_t)threads * 8 + threads / lanes * 2) * sizeof(float);
    return has_wide_loads(step) && lanes <= (limits->lanes ? limits->lanes : limits->subgroup_size);
}

bool lap_launch_attention_tiled(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    size_t size = lap_size_of(query_of(step), 2);
    lap_launch *launch = plan(step, &lap_shader_attention_tiled, LAP_FLOOR_THREADS, TILE, launches);
    launch->shared_bytes = TILE * (size * (sizeof(float) + sizeof(uint16_t)) + TILE * sizeof(float));
    return has_wide_loads(step) && lap_size_of(query_of(step), 0) > LAP_FEW_TOKENS && !limits->few_registers;
}
