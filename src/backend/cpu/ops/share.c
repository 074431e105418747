#include "backend/cpu/ops/share.h"

#include "base/arith.h"
#include "graph/loop_nest.h"

enum {
    LEAST_COST = 1 << 15, // of what a thread claims: some microseconds, which is what claiming it takes
    RANGES_A_THREAD = 8,  // so that threads finish together
};

typedef struct ranges {
    lap_range_task *task;
    const void *job;
    size_t count, parts;
} ranges;

static void do_range(void *argument, size_t index, int thread) {
    const ranges *r = argument;
    r->task(r->job, r->count * index / r->parts, r->count * (index + 1) / r->parts, thread);
}

void lap_cpu_share(const lap_cpu_call *call, lap_range_task *task, const void *job, size_t count,
                   size_t cost) {
    size_t threads = (size_t)lap_pool_threads(call->pool), fewest = lap_div_up(LEAST_COST, LAP_MAX(cost, 1));
    size_t parts = LAP_MIN(lap_div_up(count, fewest), threads > 1 ? threads * RANGES_A_THREAD : 1);
    if (parts > threads) parts = LAP_MIN(lap_round_up(parts, threads), count);
    lap_pool_run(call->pool, do_range, &(ranges){task, job, count, parts}, parts);
}

typedef struct nest_job {
    const lap_cpu_call *call;
    lap_line_task *task;
    lap_loop_nest nest;
} nest_job;

static const lap_value *operand(const lap_node *node, int index) {
    return index == 0 ? &node->output : &node->inputs[index - 1];
}

static lap_typed_line line_at(const nest_job *job, int index, size_t step, int64_t size, int64_t stride) {
    const lap_value *value = operand(job->call->node, index);
    char *start = lap_cpu_at(job->call, value, 0, 0);
    start += lap_nest_offset(&job->nest, index, step) * lap_types[value->type].block_bytes;
    return (lap_typed_line){value->type, start, size, stride};
}

static void do_runs(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const nest_job *job = argument;
    const lap_node *node = job->call->node;
    size_t longest = (size_t)job->nest.size[0];
    for (size_t size; first < end; first += size) {
        size = LAP_MIN(longest - first % longest, end - first);
        lap_typed_line lines[LAP_NEST_OPERANDS] = {0};
        for (int i = 0; i <= node->input_count; i++)
            lines[i] = line_at(job, i, first, (int64_t)size, job->nest.stride[i][0]);
        job->task(node, lines[0], lines + 1, NULL);
    }
}

void lap_cpu_each_run(const lap_cpu_call *call, lap_line_task *task, size_t cost) {
    nest_job job = {call, task, lap_nest_node(call->node, 0)};
    lap_cpu_share(call, do_runs, &job, job.nest.count, cost);
}

static void do_lines(const void *argument, size_t first, size_t end, int thread) {
    const nest_job *job = argument;
    const lap_cpu_call *call = job->call;
    const lap_node *node = call->node;
    void *scratch = NULL;
    if (call->kernel->scratch_bytes)
        scratch = (char *)call->scratch + call->kernel->scratch_bytes(call->group, thread);
    for (int last = node->output.shape.rank - 1; first < end; first++) {
        lap_typed_line lines[LAP_NEST_OPERANDS] = {0};
        for (int i = 0; i <= node->input_count; i++) {
            const lap_value *value = operand(node, i);
            lines[i] = line_at(job, i, first, value->shape.size[last], value->stride[last]);
        }
        job->task(node, lines[0], lines + 1, scratch);
    }
}

void lap_cpu_each_line(const lap_cpu_call *call, lap_line_task *task, size_t cost) {
    const lap_node *node = call->node;
    nest_job job = {call, task, lap_nest_node(node, 1)};
    size_t size = lap_cpu_size(&node->inputs[node->input_count - 1], node->output.shape.rank - 1);
    lap_cpu_share(call, do_lines, &job, job.nest.count, size * cost);
}
