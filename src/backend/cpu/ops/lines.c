// The vectorized kernels that work along one axis: reductions, softmax, RMSNorm and gated activations.
#include "backend/cpu/ops/share.h"
#include "base/arith.h"
#include "graph/loop_nest.h"

enum {
    EXPONENTIAL_COST = 4, // of an element, for lap_cpu_share
    LINES_TOGETHER = 64,  // of a reduction whose lines lie side by side
};

typedef struct lines_job {
    const lap_cpu_call *call;
    lap_loop_nest nest;
    size_t length, together;
} lines_job;

static int last_axis(const lap_value *value) {
    return value->shape.rank - 1;
}

static bool has_dense_lines(const lap_value *value) {
    return lap_cpu_is_dense(value, last_axis(value));
}

static lines_job job_of(const lap_cpu_call *call) {
    const lap_value *x = &call->node->inputs[0];
    return (lines_job){call, lap_nest_node(call->node, 1), lap_cpu_size(x, last_axis(x)), 1};
}

static void *line_of(const lines_job *job, int operand, size_t index) {
    const lap_node *node = job->call->node;
    lap_element *start = lap_cpu_at(job->call, operand ? &node->inputs[operand - 1] : &node->output, 0, 0);
    return start + lap_nest_offset(&job->nest, operand, index);
}

static void reduce_lines(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const lines_job *job = argument;
    const lap_node *node = job->call->node;
    const lap_value *x = &node->inputs[0];
    int64_t down = has_dense_lines(x) ? 1 : x->stride[last_axis(x)];
    size_t longest = (size_t)job->nest.size[0], size;
    end = LAP_MIN(end * job->together, job->nest.count);
    for (first *= job->together; first < end; first += size) {
        size = LAP_MIN(longest - first % longest, end - first);
        job->call->isa->reduce(
            node, (lap_line){line_of(job, 0, first), (int64_t)size, job->nest.stride[0][0]},
            (lap_plane){line_of(job, 1, first), down, job->nest.stride[1][0]}, job->length);
    }
}

static void reduce(lap_cpu_call *call) {
    lines_job job = job_of(call);
    if (!has_dense_lines(&call->node->inputs[0])) job.together = LINES_TOGETHER;
    lap_cpu_share(call, reduce_lines, &job, lap_div_up(job.nest.count, job.together),
                  job.length * job.together);
}

static bool takes_reduce(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main;
    lap_reduction r = node->reduction;
    return (r == LAP_REDUCE_SUM || r == LAP_REDUCE_MAX || r == LAP_REDUCE_MIN) &&
           (has_dense_lines(&node->inputs[0]) || lap_nest_node(node, 1).stride[1][0] == 1);
}

static void softmax_lines(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const lines_job *job = argument;
    for (; first < end; first++)
        job->call->isa->softmax(line_of(job, 0, first), line_of(job, 1, first), job->length,
                                job->call->node->softmax);
}

static void softmax(lap_cpu_call *call) {
    lines_job job = job_of(call);
    lap_cpu_share(call, softmax_lines, &job, job.nest.count, job.length * EXPONENTIAL_COST);
}

static bool takes_softmax(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main;
    return has_dense_lines(&node->inputs[0]) && has_dense_lines(&node->output);
}

static void do_rows(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const lap_cpu_call *call = argument;
    const lap_node *node = call->node;
    size_t n = lap_cpu_size(&node->output, 1);
    for (; first < end; first++) {
        float *y = lap_cpu_at(call, &node->output, first, 0);
        const float *x = lap_cpu_at(call, &node->inputs[0], first, 0);
        if (node->op == LAP_OP_GATED)
            call->isa->gate(node->activation, y, x, lap_cpu_at(call, &node->inputs[1], first, 0), n);
        else
            call->isa->rms_norm(y, x, lap_cpu_at(call, &node->inputs[1], 0, 0), n, node->epsilon);
    }
}

static void by_rows(lap_cpu_call *call) {
    const lap_value *y = &call->node->output;
    size_t cost = call->node->op == LAP_OP_GATED ? EXPONENTIAL_COST : 1;
    lap_cpu_share(call, do_rows, call, lap_cpu_size(y, 0), lap_cpu_size(y, 1) * cost);
}

const lap_cpu_kernel lap_cpu_reduce = {.name = "simd_reduce", .run = reduce, .takes = takes_reduce};
const lap_cpu_kernel lap_cpu_softmax = {.name = "simd_softmax", .run = softmax, .takes = takes_softmax};
const lap_cpu_kernel lap_cpu_rms_norm = {.name = "simd_rms_norm", .run = by_rows};
const lap_cpu_kernel lap_cpu_gated = {.name = "simd_gated", .run = by_rows};
