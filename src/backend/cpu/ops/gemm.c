#include "backend/cpu/ops/gemm.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"

enum {
    // Cache blocking: a packed block of b stays in the L2 cache. Its depth does not depend on the number of
    // threads, so results do not.
    BLOCK_TERMS = LAP_MAX_GEMM_DEPTH,
    BLOCK_COLUMNS = 128,
    GEMM_TILE_ROWS = 16 * LAP_MICROTILE_ROWS,
    COPIED_TERMS = 16, // rows of b that are read side by side

    ITEMS_A_THREAD = 4,
    LEAST_ITEM = 1 << 17, // multiplications: some microseconds
    // A work item packs its columns of b, which takes as long as multiplying COPY_COST rows. Reading its rows
    // of a likewise counts as READ_COST columns.
    COPY_COST = 12,
    READ_COST = 8,
};

// The thread pool's work items split the microtiles of rows and the panels of columns evenly.
typedef struct gemm_job {
    const lap_cpu_call *call;
    const lap_gemm *p;
    size_t microtiles, panels;
    size_t row_parts, column_parts;
} gemm_job;

typedef struct range {
    size_t first, end;
} range;

// What one thread multiplies with one packed block of b.
typedef struct block {
    size_t batch;
    range rows, columns, terms;
    float *copy; // of its first panel: in scratch memory, or among the packed ones
} block;

lap_gemm lap_gemm_start(void) {
    lap_loop_nest one = lap_nest_start();
    return (lap_gemm){
        .batches = one, .rows = one, .terms = one, .b_type = LAP_F32, .low = -INFINITY, .high = INFINITY};
}

size_t lap_gemm_scratch(const lap_group *group, int threads) {
    (void)group;
    return (size_t)threads * BLOCK_TERMS * BLOCK_COLUMNS * sizeof(float);
}

static size_t size_of(range r) {
    return r.end - r.first;
}

static void copy_block(const gemm_job *job, const block *b) {
    const lap_gemm *p = job->p;
    const lap_cpu_isa *isa = job->call->isa;
    size_t panel = isa->gemm.panel_columns, depth = size_of(b->terms), columns = size_of(b->columns);
    size_t floats = isa->gemm.term_floats;
    int64_t start = lap_nest_offset(&p->batches, LAP_B, b->batch);
    // Lanes past the last column are computed too, and stale numbers there could be slow subnormal ones.
    if (columns % isa->lanes)
        memset(b->copy + columns / panel * floats * depth, 0, floats * depth * sizeof(float));
    for (size_t term = b->terms.first, run; term < b->terms.end; term += run) {
        run = lap_nest_run(&p->terms, term, b->terms.end);
        if (p->b_across == 1) run = LAP_MIN(run, COPIED_TERMS);
        int64_t row = start + lap_nest_offset(&p->terms, LAP_B, term);
        for (size_t left = 0; left < columns; left += panel) {
            int64_t at = row + (int64_t)(b->columns.first + left) * p->b_across;
            lap_plane from = {(char *)p->b + at * lap_types[p->b_type].block_bytes, p->terms.stride[LAP_B][0],
                              p->b_across};
            lap_plane to = {b->copy + (left / panel * depth + term - b->terms.first) * floats, (int64_t)panel,
                            1};
            isa->gemm.pack(to, p->b_type, from, run, LAP_MIN(columns - left, panel));
        }
    }
}

static size_t panel_floats(const lap_cpu_call *call, const lap_gemm *p) {
    return p->terms.count * call->isa->gemm.term_floats;
}

static float *packed_block(const gemm_job *job, const block *b) {
    size_t width = job->call->isa->gemm.panel_columns,
           panel = b->batch * job->panels + b->columns.first / width;
    return job->p->packed + panel * panel_floats(job->call, job->p) +
           b->terms.first * job->call->isa->gemm.term_floats;
}

// What to prefetch for a block. That is only roughly right if its terms are not evenly spaced.
static lap_prefetch source_of(const gemm_job *job, const block *b) {
    const lap_gemm *p = job->p;
    size_t size = lap_types[p->b_type].block_bytes, panel = job->call->isa->gemm.panel_columns;
    size_t terms = size_of(b->terms), columns = size_of(b->columns);
    if (p->packed)
        return (lap_prefetch){.row = (uintptr_t)b->copy,
                              .rows = lap_div_up(columns, panel),
                              .bytes = terms * job->call->isa->gemm.term_floats * sizeof(float),
                              .stride = panel_floats(job->call, p) * sizeof(float)};
    int64_t at = lap_nest_offset(&p->batches, LAP_B, b->batch) +
                 lap_nest_offset(&p->terms, LAP_B, b->terms.first) + (int64_t)b->columns.first * p->b_across;
    bool by_terms = p->b_across == 1;
    return (lap_prefetch){.row = (uintptr_t)p->b + (size_t)at * size,
                          .rows = by_terms ? terms : columns,
                          .bytes = (by_terms ? columns : terms) * size,
                          .stride = (size_t)(by_terms ? p->terms.stride[LAP_B][0] : p->b_across) * size};
}

// Prefetching block `next`, if there is one, is spread over the work on `b`.
static lap_prefetch plan_prefetch(const gemm_job *job, const block *b, const block *next) {
    if (!next || !size_of(next->terms)) return (lap_prefetch){0};
    lap_prefetch prefetch = source_of(job, next);
    if (job->p->packed) return prefetch;
    prefetch.bytes += prefetch.row % LAP_CACHE_LINE;
    prefetch.row -= prefetch.row % LAP_CACHE_LINE;
    size_t turns = lap_div_up(size_of(b->rows), LAP_MICROTILE_ROWS) *
                   lap_div_up(size_of(b->columns), job->call->isa->gemm.panel_columns);
    prefetch.share = lap_div_up(prefetch.rows * lap_round_up(prefetch.bytes, LAP_CACHE_LINE), turns);
    return prefetch;
}

// The first block of terms adds the addend, later ones add to y, and the last clamps.
static void multiply_block(const gemm_job *job, const block *b, const block *next) {
    const lap_gemm *p = job->p;
    lap_prefetch prefetch = plan_prefetch(job, b, next);
    int64_t k_offsets[BLOCK_TERMS], y_rows[GEMM_TILE_ROWS], a_rows[GEMM_TILE_ROWS],
        addend_rows[GEMM_TILE_ROWS];
    bool is_first = b->terms.first == 0, is_last = b->terms.end == p->terms.count;
    lap_gemm_tile gemm_tile = {
        .columns = size_of(b->columns),
        .depth = size_of(b->terms),
        .y = {p->y + lap_nest_offset(&p->batches, LAP_Y, b->batch) + b->columns.first, y_rows},
        .a = {(float *)p->a + lap_nest_offset(&p->batches, LAP_A, b->batch), a_rows},
        .k_offsets = k_offsets,
        .b = b->copy,
        .panel_stride = (p->packed ? p->terms.count : size_of(b->terms)) * job->call->isa->gemm.term_floats,
        .prefetch = &prefetch,
        .low = is_last ? p->low : -INFINITY,
        .high = is_last ? p->high : INFINITY};
    if (!is_first)
        gemm_tile.addend = gemm_tile.y;
    else if (p->addend)
        gemm_tile.addend = (lap_listed_rows){
            (float *)p->addend + lap_nest_offset(&p->batches, LAP_ADDEND, b->batch) + b->columns.first,
            addend_rows};
    lap_nest_list(&p->terms, LAP_A, b->terms.first, b->terms.end, k_offsets);
    for (size_t top = b->rows.first; top < b->rows.end; top += GEMM_TILE_ROWS) {
        range rows = {top, LAP_MIN(top + GEMM_TILE_ROWS, b->rows.end)};
        lap_nest_list(&p->rows, LAP_Y, rows.first, rows.end, y_rows);
        lap_nest_list(&p->rows, LAP_A, rows.first, rows.end, a_rows);
        if (is_first) lap_nest_list(&p->rows, LAP_ADDEND, rows.first, rows.end, addend_rows);
        gemm_tile.rows = size_of(rows);
        job->call->isa->gemm.tile(&gemm_tile);
        for (size_t row = top, run; is_last && p->epilogue && row < rows.end; row += run) {
            run = lap_nest_run(&p->rows, row, rows.end);
            p->epilogue(job->call,
                        (lap_plane){gemm_tile.y.data + y_rows[row - top], p->rows.stride[LAP_Y][0], 1}, run,
                        gemm_tile.columns);
        }
    }
}

// Part `index` of `whole`, cut as evenly as whole units allow.
static range part_of(range whole, size_t unit, size_t index, size_t parts) {
    size_t units = lap_div_up(size_of(whole), unit);
    return (range){whole.first + units * index / parts * unit,
                   LAP_MIN(whole.first + units * (index + 1) / parts * unit, whole.end)};
}

static void multiply_item(void *argument, size_t index, int thread) {
    const gemm_job *job = argument;
    const lap_gemm *p = job->p;
    size_t panel = job->call->isa->gemm.panel_columns, part = index / job->column_parts;
    range columns = part_of((range){0, p->columns}, panel, index % job->column_parts, job->column_parts);
    block b = {
        .batch = part / job->row_parts,
        .rows = part_of((range){0, p->rows.count}, LAP_MICROTILE_ROWS, part % job->row_parts, job->row_parts),
        .copy = (float *)((char *)job->call->scratch + lap_gemm_scratch(NULL, thread))};
    size_t across = lap_div_up(size_of(columns), BLOCK_COLUMNS),
           down = LAP_MAX(lap_div_up(p->terms.count, BLOCK_TERMS), 1);
    b.columns = part_of(columns, panel, 0, across);
    b.terms = part_of((range){0, p->terms.count}, LAP_MAX_LANES, 0, down);
    if (p->packed) b.copy = packed_block(job, &b);
    for (size_t done = 1; done <= across * down; done++) {
        block next = b;
        next.columns = part_of(columns, panel, done / down % across, across);
        next.terms = part_of((range){0, p->terms.count}, LAP_MAX_LANES, done % down, down);
        if (p->packed)
            next.copy = packed_block(job, &next);
        else
            copy_block(job, &b);
        multiply_block(job, &b, done < across * down ? &next : NULL);
        b = next;
    }
}

// Splits each GEMM of the batch into about `parts` work items, in the way that makes the largest cheapest.
static void split(gemm_job *job, size_t parts) {
    const lap_gemm *p = job->p;
    // With small weights, a thread keeps to the same rows in every layer, and finds them in its own cache.
    bool by_rows = p->packed && job->microtiles >= 2 * parts &&
                   p->rows.count * (p->terms.count + p->columns) > p->terms.count * p->columns;
    size_t least = SIZE_MAX;
    for (size_t across = 1; across <= (by_rows ? 1 : LAP_MIN(parts, job->panels)); across++) {
        size_t down = LAP_MIN(parts / across, job->microtiles);
        size_t cost = (lap_div_up(job->microtiles, down) * LAP_MICROTILE_ROWS + COPY_COST) *
                      (lap_div_up(job->panels, across) * job->call->isa->gemm.panel_columns + READ_COST);
        if (cost >= least) continue;
        least = cost;
        job->row_parts = down;
        job->column_parts = across;
    }
}

static gemm_job job_of(const lap_cpu_call *call, const lap_gemm *p) {
    size_t panels = lap_div_up(p->columns, call->isa->gemm.panel_columns);
    return (gemm_job){call, p, lap_div_up(p->rows.count, LAP_MICROTILE_ROWS), panels, 1, 1};
}

size_t lap_gemm_packed_floats(const lap_cpu_call *call, const lap_gemm *p) {
    return p->batches.count * job_of(call, p).panels * panel_floats(call, p);
}

static void pack_panel(void *argument, size_t index, int thread) {
    (void)thread;
    const gemm_job *job = argument;
    size_t width = job->call->isa->gemm.panel_columns, left = index % job->panels * width;
    block b = {.batch = index / job->panels,
               .columns = {left, LAP_MIN(left + width, job->p->columns)},
               .terms = {0, job->p->terms.count}};
    b.copy = packed_block(job, &b);
    copy_block(job, &b);
}

void lap_gemm_pack(const lap_cpu_call *call, const lap_gemm *p) {
    gemm_job job = job_of(call, p);
    lap_pool_run(call->pool, pack_panel, &job, p->batches.count * job.panels);
}

void lap_gemm_run(const lap_cpu_call *call, const lap_gemm *p) {
    gemm_job job = job_of(call, p);
    size_t threads = (size_t)lap_pool_threads(call->pool), batches = p->batches.count;
    double work =
        (double)batches * (double)(p->rows.count + COPY_COST) * (double)p->columns * (double)p->terms.count;
    size_t items = threads == 1 ? 1 : (size_t)fmin(work / LEAST_ITEM + 1, (double)(threads * ITEMS_A_THREAD));
    if (items > threads) items -= items % threads;
    split(&job, lap_div_up(items, batches));
    lap_pool_run(call->pool, multiply_item, &job, batches * job.row_parts * job.column_parts);
}
