#include "backend/gpu/dispatch/builders.h"

#include "base/arith.h"
#include "graph/positions.h"

lap_launch *lap_add_launch(lap_launches *launches, const lap_shader *shader, uint32_t threads,
                           size_t workgroups) {
    lap_launch *launch = &launches->items[launches->count++];
    launch->program.shader = shader;
    launch->program.constants[LAP_THREADS] = threads;
    launch->workgroups = workgroups;
    launch->depth = 1;
    return launch;
}

lap_launch *lap_add_flat_launch(lap_launches *launches, const lap_shader *shader, size_t count) {
    return lap_add_launch(launches, shader, LAP_BASELINE_THREADS, lap_div_up(count, LAP_BASELINE_THREADS));
}

lap_tiling lap_settle_tiling(lap_launches *launches, lap_tiling default_tiling) {
    if (!launches->tiling.threads) launches->tiling = default_tiling;
    return launches->tiling;
}

lap_tiling lap_settle_matrix_tiling(lap_launches *launches, lap_tiling default_tiling,
                                    const lap_gpu_limits *limits) {
    lap_tiling t = lap_settle_tiling(launches, default_tiling);
    t.threads = (uint16_t)(t.threads / 32 * limits->subgroup_size);
    t.rows = (uint16_t)(t.rows / 16 * limits->matrix_side);
    t.tokens = (uint16_t)(t.tokens / 16 * limits->matrix_side);
    t.step = (uint16_t)(t.step / 16 * limits->matrix_side);
    return launches->tiling = t;
}

lap_launch *lap_add_tiled_launch(lap_launches *launches, const lap_shader *shader, size_t workgroups) {
    const lap_tiling *tiling = &launches->tiling;
    lap_launch *launch = lap_add_launch(launches, shader, tiling->threads, workgroups);
    uint32_t *constants = launch->program.constants;
    constants[LAP_ROWS] = tiling->rows;
    constants[LAP_TOKENS] = tiling->tokens;
    constants[LAP_STEP] = tiling->step;
    constants[LAP_AHEAD] = tiling->ahead;
    constants[LAP_BUFFERS] = tiling->buffers;
    return launch;
}

void lap_describe_matrices(lap_launch *launch, const lap_gpu_limits *limits) {
    launch->program.full_subgroups = true;
    launch->program.constants[LAP_SIDE] = limits->matrix_side;
    launch->program.constants[LAP_TEAM] = limits->subgroup_size;
}

struct lap_view lap_bind(lap_launch *launch, const lap_value *value) {
    launch->operands[launch->program.bindings++] = (lap_operand){.storage = value ? value->storage : NULL};
    if (!value) return (struct lap_view){0};
    return (struct lap_view){(uint32_t)value->offset, (uint32_t)value->stride[0], (uint32_t)value->stride[1]};
}

void lap_bind_matrix(lap_launch *launch, const lap_value *matrix) {
    launch->operands[launch->program.bindings++] = (lap_operand){matrix->storage, .is_matrix = true};
}

uint32_t lap_uniform_index(const lap_launch *launch, const lap_value *value) {
    return (uint32_t)((size_t)value->offset - launch->uniform_offset / sizeof(int32_t));
}

static size_t end_of(const lap_value *table) {
    return (size_t)table->offset + lap_shape_elements(&table->shape);
}

uint32_t lap_bind_positions(lap_launch *launch, const lap_node *node, const lap_value *unread) {
    const lap_value *positions = lap_position_input(node), *pages = lap_pages_input(node);
    const lap_value *bound = positions ? positions : unread;
    size_t first = (size_t)bound->offset, end = positions ? end_of(positions) : first + 1;
    if (pages) first = LAP_MIN(first, (size_t)pages->offset), end = LAP_MAX(end, end_of(pages));
    launch->uniform = bound->storage;
    launch->uniform_offset = first * sizeof(int32_t) / LAP_UNIFORM_BYTES * LAP_UNIFORM_BYTES;
    launch->uniform_bytes = lap_round_up(end * sizeof(int32_t), LAP_UNIFORM_BYTES) - launch->uniform_offset;
    launch->program.constants[LAP_PER_TOKEN] = lap_is_per_token(node);
    launch->program.constants[LAP_RING_ROWS] = (uint32_t)lap_ring_rows(node);
    return lap_uniform_index(launch, bound);
}

uint32_t lap_element_of(lap_type type) {
    switch (type) {
    case LAP_F32: return LAP_ELEMENT_F32;
    case LAP_F16: return LAP_ELEMENT_F16;
    case LAP_I32: return LAP_ELEMENT_I32;
    case LAP_BF16: return LAP_ELEMENT_BF16;
    default: return LAP_ELEMENT_CODES;
    }
}

uint32_t lap_activation_of(lap_function function) {
    static const uint32_t activations[LAP_FN_COUNT] = {
        [LAP_FN_CLAMP] = LAP_ACTIVATE_CLAMP,     [LAP_FN_HARDSWISH] = LAP_ACTIVATE_HARDSWISH,
        [LAP_FN_SILU] = LAP_ACTIVATE_SILU,       [LAP_FN_GELU] = LAP_ACTIVATE_GELU,
        [LAP_FN_SIGMOID] = LAP_ACTIVATE_SIGMOID, [LAP_FN_FAKE_QUANTIZE] = LAP_ACTIVATE_FAKE_QUANTIZE,
    };
    return activations[function];
}

void lap_describe_rope(lap_launch *launch, const lap_node *rope) {
    uint32_t *constants = launch->program.constants;
    constants[LAP_MODE] = rope->pairs == LAP_PAIRS_HALVES ? LAP_THEN_ROPE_HALVES : LAP_THEN_ROPE_ADJACENT;
    constants[LAP_NO_POSITIONS] = !rope->inputs[2].storage;
}

void lap_describe_gate(lap_launch *launch, const lap_node *gated) {
    launch->program.constants[LAP_MODE] =
        gated->activation == LAP_GATE_SILU ? LAP_THEN_GATE : LAP_THEN_GATE_GELU;
}

const lap_value *lap_describe_epilogues(lap_launch *launch, const lap_group *group) {
    const lap_node *rope = lap_group_epilogue(group, LAP_OP_ROPE),
                   *gated = lap_group_epilogue(group, LAP_OP_GATED);
    const lap_node *cache = lap_group_epilogue(group, LAP_OP_CACHE_WRITE);
    const lap_value *residual = lap_group_residual(group);
    launch->program.constants[LAP_CACHE] = cache ? lap_element_of(cache->output.type) : LAP_NO_ELEMENT;
    if (rope) lap_describe_rope(launch, rope);
    if (gated) lap_describe_gate(launch, gated);
    if (residual) launch->program.constants[LAP_MODE] = LAP_THEN_ADD;
    return rope ? &rope->inputs[1] : residual;
}

struct lap_view lap_bind_stored(lap_launch *launch, const lap_group *group) {
    launch->program.constants[LAP_STORES] = group->stored != NULL;
    launch->program.second_output = launch->program.bindings;
    return lap_bind(launch, group->stored ? &group->stored->output : lap_group_output(group));
}

// A card gets through about 4 million elements in the 3 us of a barrier. A phone's GPU has a fiftieth of its
// speed, and barriers that are a few times as long.
bool lap_repeating_pays(const lap_launch *launch, size_t elements, const lap_gpu_limits *limits) {
    return launch->workgroups <= (limits->discrete ? 1U << 22 : 1U << 18) / elements;
}

uint32_t lap_size_of(const lap_value *value, int axis) {
    return (uint32_t)value->shape.size[axis];
}

bool lap_rows_align(const lap_value *value, int64_t elements) {
    int last = value->shape.rank - 1;
    for (int axis = 0; axis < last; axis++)
        if (value->shape.size[axis] > 1 && value->stride[axis] % elements != 0) return false;
    return value->offset % elements == 0 && value->shape.size[last] % elements == 0;
}

bool lap_cache_is_writable(const lap_value *cache) {
    return cache->type == LAP_F16 ? lap_rows_align(cache, 2) : cache->shape.size[2] % 2 == 0;
}

bool lap_cache_takes_pairs(const lap_value *cache) {
    return cache->type != LAP_Q8_CACHE && lap_cache_is_writable(cache);
}
