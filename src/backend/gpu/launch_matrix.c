// Linear layers and embeddings.
#include "backend/gpu/layout.h"
#include "backend/gpu/planners.h"
#include "base/arith.h"
#include "shaders.h"
#include "tensor/block.h"

// The shaders are written for these sizes.
enum { MATMUL_ROWS = 64, MATMUL_TOKENS = 64, MATMUL_COLUMNS = 32 };
enum { MATRIX_THREADS = 256, MATRIX_ROWS = 128, MATRIX_ROW_BYTES = 144, MATRIX_SUMS_BYTES = 8192 };
enum { MATVEC_SUMS_BYTES = 48 };

// These are tuned.
enum {
    MATVEC_THREADS = 64,
    DISCRETE_THREADS = 1 << 17, // enough to hide a large GPU's memory latency
    MATRIX_TOKENS = 128,
    MATRIX_GROUPS = 128,
};

static const lap_value *matrix_of(const lap_node *node) {
    return &node->inputs[lap_matrix_input(node)];
}

static uint32_t tokens_of(const lap_step *step) {
    return lap_size_of(&step->node[LAP_ROLE_MAIN]->output, 0);
}

static size_t rows_of(const lap_step *step) {
    return lap_size_of(matrix_of(step->node[LAP_ROLE_MAIN]), 0);
}

static size_t tiles_of(const lap_step *step) {
    return lap_div_up(lap_size_of(matrix_of(step->node[LAP_ROLE_MAIN]), 1), LAP_TILE_COLUMNS);
}

// Whether the step has no role beyond main and those in the mask.
static bool has_only(const lap_step *step, unsigned roles) {
    for (int role = 0; role < LAP_ROLE_COUNT; role++)
        if (step->node[role] && role != LAP_ROLE_MAIN && !(roles >> role & 1)) return false;
    return true;
}

// The activations that a linear step reads from memory.
static const lap_value *input_of(const lap_step *step) {
    return &step->node[step->node[LAP_ROLE_NORM] ? LAP_ROLE_NORM : LAP_ROLE_MAIN]->inputs[0];
}

// Sets the constants of rows.glsl.
static void describe_rows(lap_launch *launch, const lap_step *step, const lap_value *x) {
    uint32_t columns = lap_size_of(matrix_of(step->node[LAP_ROLE_MAIN]), 1);
    launch->program.constants[LAP_COLUMNS] = columns;
    launch->program.constants[LAP_ALIGNED] =
        x && x->type == LAP_F32 && lap_rows_align(x, 4) && columns % LAP_TILE_COLUMNS == 0;
}

// Binds the norm's weight, or the input again if there is no norm, and gives its offset.
static uint32_t bind_norm(lap_launch *launch, const lap_step *step, float *epsilon) {
    const lap_node *norm = step->node[LAP_ROLE_NORM];
    const lap_value *weight = norm ? &norm->inputs[1] : input_of(step);
    *epsilon = norm ? norm->epsilon : 0;
    launch->program.constants[LAP_NORM] = norm != NULL;
    launch->program.constants[LAP_ALIGNED] &= lap_rows_align(weight, 4);
    return lap_bind(launch, weight).offset;
}

// Binds the output, `x` and the matrix, and tells the shader the matrix's layout.
static void bind_product(lap_launch *launch, const lap_step *step, const lap_value *x) {
    const lap_value *matrix = matrix_of(step->node[LAP_ROLE_MAIN]);
    const lap_block_format *format = &lap_block_formats[matrix->type];
    uint32_t *constants = launch->program.constants;
    constants[LAP_ELEMENT] = lap_element_of(matrix->type);
    constants[LAP_BITS] = format->bits;
    constants[LAP_ZERO] = format->zero;
    constants[LAP_LEVELS] = format->levels;
    constants[LAP_SCALING] = format->scaling;
    describe_rows(launch, step, x);

    struct lap_matrix_params *params = &launch->params.matrix;
    params->tokens = tokens_of(step);
    params->rows = lap_size_of(matrix, 0);
    params->planes = lap_layout_planes(&matrix->storage->constant);
    params->y = lap_bind(launch, lap_step_output(step));
    params->x = lap_bind(launch, x);
    lap_bind_matrix(launch, matrix);
}

bool lap_launch_embedding(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    lap_launch *launch =
        lap_add_flat_launch(launches, &lap_shader_embedding, tokens_of(step) * tiles_of(step) * 2);
    bind_product(launch, step, &node->inputs[1]);
    launch->params.matrix.first_row = (uint32_t)node->first_row;
    return true;
}

bool lap_launch_matvec(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    size_t groups = lap_div_up(rows_of(step), LAP_QUAD_ROWS) * tokens_of(step);
    bind_product(lap_add_launch(launches, &lap_shader_matvec, MATVEC_THREADS, groups), step, input_of(step));
    return has_only(step, 0);
}

// Binds the operands of whatever follows the product. A binding that the step does not need repeats `spare`.
static bool bind_ending(lap_launch *launch, const lap_step *step, const lap_value *spare) {
    const lap_node *up = step->node[LAP_ROLE_UP], *rope = step->node[LAP_ROLE_ROPE];
    const lap_node *cache = step->node[LAP_ROLE_CACHE], *headed = cache ? cache : rope;
    const lap_value *matrix = matrix_of(step->node[LAP_ROLE_MAIN]), *other = spare;
    uint32_t *constants = launch->program.constants;
    if (up) {
        constants[LAP_MODE] = LAP_THEN_GATE;
    } else if (rope) {
        lap_describe_rope(launch, rope);
        other = &rope->inputs[1];
    } else if (step->node[LAP_ROLE_ADD]) {
        constants[LAP_MODE] = LAP_THEN_ADD;
        other = lap_step_residual(step);
    }
    constants[LAP_CACHE] = cache ? lap_element_of(cache->output.type) : LAP_NO_ELEMENT;
    constants[LAP_HEAD_SIZE] = headed ? lap_size_of(&headed->output, 2) : 2 * LAP_QUAD_ROWS;

    lap_bind_matrix(launch, up ? matrix_of(up) : matrix);
    launch->params.matrix.other = lap_bind(launch, other);
    launch->params.matrix.position =
        lap_bind_position(launch, headed ? &headed->inputs[headed->input_count - 1] : spare);
    if (up && matrix_of(up)->type != matrix->type) return false;
    return constants[LAP_HEAD_SIZE] % (2 * LAP_QUAD_ROWS) == 0 &&
           (!cache || (cache->output.type != LAP_Q8_CACHE && lap_cache_is_writable(&cache->output)));
}

static size_t fused_groups(const lap_step *step) {
    return lap_div_up(rows_of(step), step->node[LAP_ROLE_UP] ? LAP_QUAD_ROWS : 2 * LAP_QUAD_ROWS) *
           tokens_of(step);
}

static lap_launch *plan_fused(const lap_step *step, const lap_shader *shader, uint32_t threads,
                              const lap_gpu_limits *limits, lap_launches *launches) {
    lap_launch *launch = lap_add_launch(launches, shader, threads, fused_groups(step));
    launch->program.constants[LAP_FEW_REGISTERS] = limits->few_registers;
    bind_product(launch, step, input_of(step));
    if (tokens_of(step) > LAP_FEW_TOKENS || !bind_ending(launch, step, input_of(step))) return NULL;
    launch->params.matrix.norm_offset = bind_norm(launch, step, &launch->params.matrix.epsilon);
    return launch;
}

bool lap_launch_matvec_fused(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    return plan_fused(step, &lap_shader_matvec_fused, MATVEC_THREADS, limits, launches) != NULL;
}

// A small matrix fills a large GPU only if many threads share each row.
static uint32_t matvec_threads(const lap_step *step, const lap_gpu_limits *limits) {
    if (!limits->discrete) return MATVEC_THREADS;
    size_t wanted = lap_power_of_two(LAP_MIN(tiles_of(step), DISCRETE_THREADS / fused_groups(step)));
    return (uint32_t)LAP_MIN(LAP_MAX(wanted, MATVEC_THREADS), limits->invocations);
}

bool lap_launch_matvec_subgroup(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    uint32_t threads = matvec_threads(step, limits);
    lap_launch *launch = plan_fused(step, &lap_shader_matvec_subgroup, threads, limits, launches);
    if (launch) launch->shared_bytes = (size_t)threads / 4 * MATVEC_SUMS_BYTES;
    return launch != NULL;
}

static bool plan_tiles(const lap_step *step, const lap_shader *shader, size_t tokens,
                       lap_launches *launches) {
    size_t groups = lap_div_up(rows_of(step), MATMUL_ROWS) * lap_div_up(tokens_of(step), tokens);
    lap_launch *launch = lap_add_launch(launches, shader, LAP_FLOOR_THREADS, groups);
    bind_product(launch, step, input_of(step));
    launch->shared_bytes = (MATMUL_ROWS + tokens) * MATMUL_COLUMNS * sizeof(float);
    return tokens_of(step) > LAP_FEW_TOKENS && has_only(step, 0);
}

bool lap_launch_matmul(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    return !limits->few_registers && plan_tiles(step, &lap_shader_matmul, MATMUL_TOKENS, launches);
}

bool lap_launch_matmul_light(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    (void)limits;
    return plan_tiles(step, &lap_shader_matmul_light, MATMUL_TOKENS / 2, launches);
}

static void add_rounding(const lap_step *step, lap_launches *launches) {
    lap_launch *launch = lap_add_launch(launches, &lap_shader_halves, MATRIX_THREADS, tokens_of(step));
    struct lap_row_params *params = &launch->params.row;
    describe_rows(launch, step, input_of(step));
    lap_bind(launch, NULL);
    params->size = lap_size_of(input_of(step), 1);
    params->x = lap_bind(launch, input_of(step));
    params->other.offset = bind_norm(launch, step, &params->epsilon);
    launches->scratch_bytes = tokens_of(step) * tiles_of(step) * LAP_TILE_COLUMNS * sizeof(uint16_t);
}

bool lap_launch_matmul_matrix(const lap_step *step, const lap_gpu_limits *limits, lap_launches *launches) {
    add_rounding(step, launches);
    // More tokens share the unpacking of each weight, as long as enough workgroups are left to fill the GPU.
    size_t row_groups = lap_div_up(rows_of(step), MATRIX_ROWS), tokens = MATRIX_TOKENS;
    if (row_groups * (tokens_of(step) / tokens) < MATRIX_GROUPS) tokens /= 2;
    lap_launch *launch = lap_add_launch(launches, &lap_shader_matmul_matrix, MATRIX_THREADS,
                                        row_groups * lap_div_up(tokens_of(step), tokens));
    const lap_value *residual = lap_step_residual(step);
    bind_product(launch, step, NULL);
    launch->params.matrix.other = lap_bind(launch, residual);
    launch->program.constants[LAP_MODE] = residual ? LAP_THEN_ADD : LAP_THEN_STORE;
    launch->program.constants[LAP_TOKENS] = (uint32_t)tokens;
    launch->shared_bytes = (MATRIX_ROWS + tokens) * MATRIX_ROW_BYTES + MATRIX_SUMS_BYTES;

    bool may_round = matrix_of(step->node[LAP_ROLE_MAIN])->type != LAP_F32; // an f32 model stays in f32
    return may_round && tokens_of(step) > LAP_FEW_TOKENS && limits->subgroup_size == 32 &&
           has_only(step, 1U << LAP_ROLE_NORM | 1U << LAP_ROLE_ADD);
}
