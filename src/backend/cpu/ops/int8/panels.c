#include "backend/cpu/ops/int8/panels.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/int8/layer.h"
#include "backend/quantized.h"
#include "base/arith.h"

int lap_weight_parts(const lap_quant_params *quant) {
    return !lap_weight_shift(quant) ? 1 : quant->high - quant->zero_point > 2 * INT8_MAX ? 3 : 2;
}

static int32_t shift_of(const lap_cpu_call *call, const lap_panel_layout *layout) {
    return layout->is_split ? 0 : lap_weight_shift(&call->node->inputs[1].storage->quant);
}

static size_t group_vectors(const lap_cpu_call *call, const lap_panel_layout *layout) {
    return lap_div_up(layout->columns, call->isa->lanes) + (shift_of(call, layout) != 0);
}

size_t lap_group_panel_bytes(const lap_cpu_call *call, const lap_panel_layout *layout) {
    return group_vectors(call, layout) * call->isa->lanes * lap_column_bytes(layout);
}

typedef struct pack_job {
    const lap_cpu_call *call;
    const lap_panel_layout *layout;
    lap_int8_ending ending;
    lap_term *terms;
    float *rows; // of a matrix: a vector of them for each thread
    char *packed;
} pack_job;

// Some neighbouring columns of a panel that has `width`.
typedef struct panel_part {
    char *panel;
    size_t width, first;
} panel_part;

static void set_header(panel_part p, lap_panel_header which, size_t lane, lap_element value) {
    memcpy(p.panel + (which * p.width + p.first + lane) * sizeof value, &value, sizeof value);
}

static int8_t *codes_at(const pack_job *job, panel_part p, size_t term) {
    size_t step = job->layout->step_bytes;
    return (int8_t *)p.panel + LAP_PANEL_HEADERS * sizeof(int32_t) * p.width +
           (term / step * p.width + p.first) * step + term % step;
}

static int32_t part_of(int32_t code, int part) {
    for (; part > 0; part--) code -= LAP_MIN(LAP_MAX(code, INT8_MIN), INT8_MAX);
    return LAP_MIN(LAP_MAX(code, INT8_MIN), INT8_MAX);
}

// Gives `count` filters from `first` on.
static lap_plane read_filters(const pack_job *job, size_t first, size_t count, int thread) {
    const lap_value *weight = &job->call->node->inputs[1];
    if (!job->rows) return (lap_plane){lap_cpu_at(job->call, weight, first, 0), weight->stride[0], 1};
    size_t length = lap_cpu_size(weight, 1);
    float *rows = job->rows + (size_t)thread * LAP_MAX_LANES * length;
    for (size_t i = 0; i < count; i++)
        lap_tensor_decode_row(&weight->storage->constant, first + i, rows + i * length);
    return (lap_plane){rows, (int64_t)length, 1};
}

static void pack_filters(const pack_job *job, panel_part p, size_t first, size_t count, int thread) {
    const lap_cpu_call *call = job->call;
    const lap_quant_params *quant = &call->node->inputs[1].storage->quant;
    lap_plane filters = read_filters(job, first, count, thread);
    float scales[LAP_MAX_LANES], inverses[LAP_MAX_LANES];
    int32_t totals[LAP_MAX_LANES] = {0}, shift = shift_of(call, job->layout);
    for (size_t lane = 0; lane < count; lane++) {
        scales[lane] = quant->scales ? quant->scales[first + lane] : quant->scale;
        inverses[lane] = scales[lane] > 0 ? 1 / scales[lane] : 0;
    }
    for (size_t k = 0; k < job->layout->terms; k++) {
        lap_term term = job->terms[k];
        int8_t *codes = codes_at(job, p, k);
        for (size_t lane = 0; term.weight >= 0 && lane < count; lane++) {
            float steps =
                ((const float *)filters.data)[(int64_t)lane * filters.down + term.weight] * inverses[lane];
            int32_t code = part_of(lap_weight_code(steps) + shift, term.part);
            codes[lane * job->layout->step_bytes] = (int8_t)code;
            totals[lane] += code - shift;
        }
    }
    const lap_int8_ending *end = &job->ending;
    lap_coding x = lap_coding_of(call->isa, &call->node->inputs[0].storage->quant);
    const float *bias = end->bias ? lap_cpu_at(call, end->bias, 0, 0) : NULL;
    double unit = end->coding.scale ? 1 / end->coding.scale : 1;
    for (size_t lane = 0; lane < count; lane++) {
        double added = bias ? bias[(int64_t)(first + lane) * end->bias_stride] : 0;
        set_header(p, LAP_PANEL_STARTS, lane,
                   (lap_element){.bits = (uint32_t)-x.zero * (uint32_t)totals[lane]});
        set_header(p, LAP_PANEL_SCALES, lane, (lap_element){.f = (float)(unit * x.scale * scales[lane])});
        set_header(p, LAP_PANEL_BIASES, lane, (lap_element){.f = (float)(unit * added)});
    }
}

// The memory starts as zeros.
static void pack_vector(void *argument, size_t index, int thread) {
    const pack_job *job = argument;
    const lap_panel_layout *layout = job->layout;
    const lap_cpu_isa *isa = job->call->isa;
    size_t vectors = group_vectors(job->call, layout), group = index / vectors,
           column = index % vectors * isa->lanes;
    size_t widest = isa->integers->int8->panel_columns, columns = lap_round_up(layout->columns, isa->lanes);
    size_t left = column < columns ? column / widest * widest : column;
    panel_part p = {job->packed + group * lap_group_panel_bytes(job->call, layout) +
                        left * lap_column_bytes(layout),
                    column < columns ? LAP_MIN(columns - left, widest) : isa->lanes, column - left};
    if (column < columns) {
        pack_filters(job, p, group * layout->columns + column, LAP_MIN(layout->columns - column, isa->lanes),
                     thread);
        return;
    }
    for (size_t k = 0; k < layout->terms; k++) *codes_at(job, p, k) = (int8_t)(job->terms[k].weight >= 0);
    set_header(p, LAP_PANEL_SCALES, 0, (lap_element){.f = 1});
}

static bool pack(const lap_cpu_call *call, const void *subject, void *memory) {
    const lap_panel_layout *layout = subject;
    const lap_value *weight = &call->node->inputs[1];
    bool is_matrix = call->node->op == LAP_OP_LINEAR;
    size_t floats = (size_t)lap_pool_threads(call->pool) * LAP_MAX_LANES * lap_cpu_size(weight, 1);
    pack_job job = {call,
                    layout,
                    lap_int8_ending_of(call),
                    malloc(layout->terms * sizeof(lap_term)),
                    is_matrix ? malloc(floats * sizeof(float)) : NULL,
                    memory};
    bool has_memory = job.terms && (job.rows || !is_matrix);
    for (size_t k = 0; has_memory && k < layout->terms; k++)
        job.terms[k] = layout->term(call->node, layout, k);
    if (has_memory) lap_pool_run(call->pool, pack_vector, &job, layout->groups * group_vectors(call, layout));
    free(job.terms);
    free(job.rows);
    return has_memory;
}

lap_status lap_int8_pack(lap_cpu_call *call, const lap_panel_layout *layout, lap_error *error) {
    const lap_quant_params *quant = &call->node->inputs[1].storage->quant;
    lap_int8_ending end = lap_int8_ending_of(call);
    lap_coding x = lap_coding_of(call->isa, &call->node->inputs[0].storage->quant);
    const uint64_t variant[LAP_FILTER_VARIANT] = {
        (uintptr_t)call->isa->integers->int8,
        layout->terms,
        call->node->op == LAP_OP_CONVOLUTION ? (uint64_t)lap_pixel_bytes(&call->node->inputs[0]) : 0,
        (uintptr_t)quant->scales,
        (uint64_t)(lap_element){.f = quant->scale}.bits << 32 | (uint32_t)lap_weight_shift(quant),
        (uint64_t)(lap_element){.f = x.scale}.bits << 32 | (uint32_t)x.zero,
        (lap_element){.f = end.coding.scale}.bits,
        end.bias ? (uintptr_t)lap_cpu_at(call, end.bias, 0, 0) : 0,
        (uint64_t)end.bias_stride};
    return lap_filters_pack(call, variant, layout->groups * lap_group_panel_bytes(call, layout), pack, layout,
                            error);
}
