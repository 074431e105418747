// Measures how fast the CPU can read and compute, on all its threads.
#include <math.h>
#include <string.h>

#include "backend/cpu/ops/kernel.h"
#include "backend/cpu/pack/pages.h"
#include "base/arith.h"
#include "os/memory.h"

#define STREAM_BYTES (512 * LAP_MIB) // well beyond any cache
#define PIECE_BYTES LAP_MIB

enum { SPINS = 1 << 16, SPIN_TASKS = 512, RUNS = 3 };

typedef struct job {
    const lap_cpu_isa *isa;
    char *data;
} job;

static void touch(void *user, size_t piece, int thread) {
    (void)thread;
    memset(((job *)user)->data + piece * PIECE_BYTES, 1, PIECE_BYTES);
}

static void stream(void *user, size_t piece, int thread) {
    (void)thread;
    const job *j = user;
    j->isa->stream((const float *)(void *)(j->data + piece * PIECE_BYTES), PIECE_BYTES / sizeof(float));
}

static void spin(void *user, size_t piece, int thread) {
    (void)piece, (void)thread;
    ((job *)user)->isa->spin(0.25F, SPINS);
}

static double tasks_per_second(lap_pool *pool, lap_pool_task *task, job *j, size_t count) {
    double best = 0;
    for (int run = 0; run < RUNS; run++) {
        double start = lap_seconds();
        lap_pool_run(pool, task, j, count);
        best = fmax(best, (double)count / (lap_seconds() - start));
    }
    return best;
}

lap_status lap_cpu_measure(const lap_cpu_isa *isa, lap_pool *pool, lap_ceilings *ceilings, lap_error *error) {
    size_t pieces = (size_t)LAP_MIN(STREAM_BYTES, lap_available_memory() / 8) / PIECE_BYTES + 1;
    lap_pages pages = {0};
    LAP_TRY(lap_pages_reserve(&pages, pieces * PIECE_BYTES, LAP_PAGES_HUGE, error));
    job j = {isa, pages.data};
    lap_pool_run(pool, touch, &j, pieces);
    ceilings->bytes_per_second = tasks_per_second(pool, stream, &j, pieces) * PIECE_BYTES;
    ceilings->operations_per_second =
        tasks_per_second(pool, spin, &j, SPIN_TASKS) * SPINS * LAP_SPIN_VECTORS * 2 * (double)isa->lanes;
    lap_pages_free(&pages);
    return LAP_OK;
}
