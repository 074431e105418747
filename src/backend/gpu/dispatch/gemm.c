// Linear layers for many tokens.
#include "backend/gpu/dispatch/linear.h"
#include "shaders.h"

// The f32 shaders are written for these sizes.
enum { F32_ROWS = 64, F32_TOKENS = 64, F32_COLUMNS = 32 };

enum {
    ROUNDING_THREADS = 256,
    BUSY_GROUPS = 128, // that fill a large GPU
    UNIT = 16,         // bytes: the staged elements
};

// Threads, rows, tokens, step, ahead, buffers.
// clang-format off
const lap_tiling lap_half_tilings[] = {
    {128,  64,  32, 32, 1, 1}, {128,  64,  64, 32, 1, 1}, {128,  64,  64, 32, 2, 2}, {128,  64,  64, 64, 1, 1},
    {128, 128,  32, 32, 1, 1}, {128,  64, 128, 32, 1, 1}, {256, 128,  64, 32, 1, 1}, { 64,  32,  32, 32, 1, 1},
    {0},
};
const lap_tiling lap_matrix_tilings[] = {
    {128,  64,  64, 64, 1, 1}, {128,  64,  64, 64, 2, 2}, {128,  64, 128, 64, 1, 1}, {256,  64, 128, 64, 1, 1},
    {256, 128,  64, 64, 2, 1}, {256, 128, 128, 64, 1, 1}, {256, 128, 128, 32, 2, 2}, {512, 128, 128, 64, 1, 1},
    {0},
};
// clang-format on

static bool plan_f32(const lap_group *group, const lap_shader *shader, size_t tokens,
                     const lap_gpu_limits *limits, lap_launches *launches) {
    lap_gpu_gemm product = lap_gemm_of(group);
    size_t workgroups = lap_div_up(product.rows, F32_ROWS) * lap_div_up(product.tokens, tokens);
    lap_launch *launch = lap_add_launch(launches, shader, LAP_FLOOR_THREADS, workgroups);
    launch->program.constants[LAP_FEW_REGISTERS] = limits->few_registers;
    lap_bind_gemm(launch, group, product.x);
    launch->shared_bytes = (F32_ROWS + tokens) * F32_COLUMNS * sizeof(float);
    return product.tokens > LAP_FEW_TOKENS;
}

bool lap_launch_matmul(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    return !limits->few_registers && plan_f32(group, &lap_shader_matmul, F32_TOKENS, limits, launches);
}

bool lap_launch_matmul_light(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    return plan_f32(group, &lap_shader_matmul_light, F32_TOKENS / 2, limits, launches);
}

static void add_rounding(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    lap_gpu_gemm product = lap_gemm_of(group);
    uint32_t threads = limits->invocations < ROUNDING_THREADS ? LAP_FLOOR_THREADS : ROUNDING_THREADS;
    lap_launch *launch = lap_add_launch(launches, &lap_shader_halves, threads, product.tokens);
    struct lap_row_params *params = &launch->params.row;
    lap_describe_rows(launch, group, product.x);
    lap_bind(launch, NULL);
    params->rows = product.tokens;
    params->x = lap_bind(launch, product.x);
    params->other.offset = lap_bind_norm(launch, group, &params->epsilon);
    launches->scratch_bytes = product.tokens * (product.tiles * UNIT + sizeof(float));
}

// For the shaders of staging.glsl. NULL if they cannot do the step, or the threads cannot share the loads
// evenly.
static lap_launch *plan_staged(const lap_group *group, const lap_shader *shader, const lap_gpu_limits *limits,
                               lap_launches *launches) {
    lap_gpu_gemm product = lap_gemm_of(group);
    const lap_tiling *tiling = &launches->tiling;
    add_rounding(group, limits, launches);
    size_t workgroups = lap_div_up(product.rows, tiling->rows) * lap_div_up(product.tokens, tiling->tokens);
    lap_launch *launch = lap_add_tiled_launch(launches, shader, workgroups);
    launch->program.constants[LAP_FEW_REGISTERS] = limits->few_registers;
    lap_bind_gemm(launch, group, NULL);
    bool even = tiling->tokens * (tiling->step / LAP_TILE_COLUMNS) % tiling->threads == 0;
    return even && product.tokens > LAP_FEW_TOKENS && lap_bind_epilogue(launch, group) ? launch : NULL;
}

// Mesa's Adreno driver, with its very wide subgroups, makes shorter code of f32. There only a tuning chooses
// this.
bool lap_launch_matmul_half(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    if (!limits->discrete && limits->subgroup_size >= 128 && !launches->tiling.threads) return false;
    lap_gpu_gemm product = lap_gemm_of(group);
    bool few = limits->few_registers || product.tokens <= 32;
    lap_tiling t = lap_settle_tiling(launches, (lap_tiling){LAP_FLOOR_THREADS, 64, few ? 32 : 64, 32, 1, 1});
    lap_launch *launch = plan_staged(group, &lap_shader_matmul_half, limits, launches);
    size_t pairs = t.rows / 8, tile_units = 8 * (pairs + 2) + t.tokens + 2 + pairs / 2;
    if (launch) launch->shared_bytes = tile_units * t.buffers * (t.step / LAP_TILE_COLUMNS) * UNIT;
    return launch && lap_type_is_quantized(product.type);
}

// Large blocks share each load best, as long as enough of them are left to fill the GPU. The products before
// attention run side by side, and fill it together.
static lap_tiling usual_matrix_tiling(const lap_group *group, const lap_gpu_gemm *product,
                                      const lap_gpu_limits *limits) {
    // Matrices with a smaller side are emulated, and each one in a shader takes a while to compile.
    if (limits->matrix_side < 16 || product->tokens <= 64) return (lap_tiling){128, 64, 64, 64, 1, 1};
    size_t blocks = lap_div_up(product->rows, 128) * lap_div_up(product->tokens, 128);
    if (blocks >= BUSY_GROUPS) return (lap_tiling){256, 128, 128, 64, 1, 1};
    bool headed = lap_group_epilogue(group, LAP_OP_ROPE) || lap_group_epilogue(group, LAP_OP_CACHE_WRITE);
    return headed && product->tokens > 256 ? (lap_tiling){512, 128, 128, 64, 1, 1}
                                           : (lap_tiling){256, 64, 128, 64, 1, 1};
}

bool lap_launch_matmul_matrix(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches) {
    lap_gpu_gemm product = lap_gemm_of(group);
    lap_tiling t = lap_settle_matrix_tiling(launches, usual_matrix_tiling(group, &product, limits), limits);
    lap_launch *launch = plan_staged(group, LAP_MATRIX_SHADER(limits, matmul_matrix), limits, launches);
    if (!launch) return false;
    lap_describe_matrices(launch, limits);
    size_t subgroups = t.threads / limits->subgroup_size, own_rows = 2 * (size_t)t.rows / subgroups;
    size_t operands = (size_t)t.buffers * (t.rows + t.tokens) * (t.step / LAP_TILE_COLUMNS + 1U);
    launch->shared_bytes = LAP_MAX(operands, subgroups * limits->matrix_side * (own_rows / 4 + 1)) * UNIT;
    return product.type != LAP_F32 &&
           own_rows * limits->matrix_side % (8 * (size_t)limits->subgroup_size) == 0; // f32 stays f32
}
