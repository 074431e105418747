// The tuned linear layer, alone or with a gate or a residual after it, in tiles of tokens and rows.
#include <stdalign.h>
#include <string.h>

#include "backend/cpu/kernel.h"
#include "base/arith.h"

// Enough that threads finish together, and few enough that each reads long runs of memory.
enum { ITEMS_A_THREAD = 16 };

typedef struct linear_job {
    const lap_cpu_call *call;
    const lap_value *x;
    size_t tokens, n, k;
    size_t item_rows, row_items;
} linear_job;

typedef struct tile {
    size_t token, tokens, row, rows;
} tile;

typedef float tile_sums[LAP_TILE_TOKENS][LAP_TILE_ROWS];

static size_t strips_bytes(const lap_step *step, int threads) {
    (void)threads;
    return lap_shape_elements(&step->node[LAP_ROLE_MAIN]->inputs[0].shape) / LAP_STRIP * sizeof(lap_strip);
}

// Each tile of tokens has its strips together, in the order that they are read: [strip][token].
static lap_strip *tile_strips(const linear_job *job, size_t first_token) {
    return (lap_strip *)job->call->scratch + first_token * (job->k / LAP_STRIP);
}

static void quantize_tile(void *argument, size_t index, int thread) {
    (void)thread;
    const linear_job *job = argument;
    size_t first = index * LAP_TILE_TOKENS, tokens = LAP_MIN(job->tokens - first, LAP_TILE_TOKENS);
    for (size_t t = 0; t < tokens; t++)
        job->call->isa->quantize(lap_cpu_at(job->call, job->x, first + t, 0), job->k / LAP_STRIP,
                                 tile_strips(job, first) + t, tokens);
}

static void multiply(const linear_job *job, lap_role role, const tile *t, tile_sums sums) {
    const lap_cpu_call *call = job->call;
    const lap_value *matrix = &call->step->node[role]->inputs[1];
    const char *panels = call->panels[role];
    if (!panels) {
        lap_rows weights = {matrix->type, lap_cpu_at(call, matrix, t->row, 0), t->rows, job->k, job->k};
        lap_rows x = {LAP_F32, lap_cpu_at(call, job->x, t->token, 0), t->tokens, job->k,
                      (size_t)job->x->stride[0]};
        call->isa->dot_rows(&weights, &x, (lap_results){sums[0], LAP_TILE_ROWS});
        return;
    }
    size_t row_bytes = lap_panel_row_bytes(matrix->type, job->k);
    for (size_t row = 0; row < t->rows; row += call->isa->lanes)
        call->isa->multiply_panel(matrix->type, panels + (t->row + row) * row_bytes, job->k / LAP_STRIP,
                                  tile_strips(job, t->token), t->tokens, &sums[0][row]);
}

static void compute_tile(const linear_job *job, const tile *t) {
    const lap_cpu_call *call = job->call;
    const lap_value *residual = lap_step_residual(call->step), *y = lap_step_output(call->step);
    alignas(LAP_MAX_LANES * sizeof(float)) tile_sums sums, up;
    bool gated = call->step->node[LAP_ROLE_GATED];
    multiply(job, LAP_ROLE_MAIN, t, sums);
    if (gated) multiply(job, LAP_ROLE_UP, t, up);
    for (size_t i = 0; i < t->tokens; i++) {
        if (gated) call->isa->gate(sums[i], sums[i], up[i], t->rows);
        const float *addend = residual ? lap_cpu_at(call, residual, t->token + i, t->row) : NULL;
        for (size_t j = 0; addend && j < t->rows; j++) sums[i][j] += addend[j];
        memcpy(lap_cpu_at(call, y, t->token + i, t->row), sums[i], t->rows * sizeof(float));
    }
}

static void compute_item(void *argument, size_t index, int thread) {
    (void)thread;
    const linear_job *job = argument;
    tile t = {.token = index / job->row_items * LAP_TILE_TOKENS,
              .row = index % job->row_items * job->item_rows};
    t.tokens = LAP_MIN(job->tokens - t.token, LAP_TILE_TOKENS);
    for (size_t end = LAP_MIN(t.row + job->item_rows, job->n); t.row < end; t.row += LAP_TILE_ROWS) {
        t.rows = LAP_MIN(end - t.row, LAP_TILE_ROWS);
        compute_tile(job, &t);
    }
}

static void linear(lap_cpu_call *call) {
    const lap_value *x = &call->node->inputs[0];
    linear_job job = {.call = call,
                      .x = x,
                      .tokens = lap_cpu_size(x, 0),
                      .n = lap_cpu_size(&call->node->output, 1),
                      .k = lap_cpu_size(x, 1)};
    size_t token_tiles = lap_div_up(job.tokens, LAP_TILE_TOKENS);
    size_t items = (size_t)lap_pool_threads(call->pool) * ITEMS_A_THREAD;
    job.item_rows = lap_round_up(lap_div_up(job.n, items), LAP_TILE_ROWS);
    job.row_items = lap_div_up(job.n, job.item_rows);
    if (call->panels[LAP_ROLE_MAIN]) lap_pool_run(call->pool, quantize_tile, &job, token_tiles);
    lap_pool_run(call->pool, compute_item, &job, token_tiles * job.row_items);
}

const lap_cpu_kernel lap_cpu_linear_f32 = {"simd_linear_f32", linear, NULL, NULL};
const lap_cpu_kernel lap_cpu_linear_int16 = {"simd_linear_int16", linear, strips_bytes, lap_cpu_is_quantized};
