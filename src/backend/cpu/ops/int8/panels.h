// Packs the weights of a quantized layer as microkernels/int8.h lays them out. The graph has them as the real
// numbers that they stand for, and dividing by their scales gives the codes back.
#ifndef LAP_BACKEND_CPU_OPS_INT8_PANELS_H
#define LAP_BACKEND_CPU_OPS_INT8_PANELS_H

#include "backend/cpu/ops/kernel.h"
#include "backend/quantized.h"

// What a term of the sums, a byte of the input, is multiplied by.
typedef struct lap_term {
    int64_t weight; // its offset from the filter's first, or -1 for none
    int part;       // see `is_split`
} lap_term;

typedef struct lap_panel_layout {
    size_t groups, columns; // of each
    size_t terms, step_bytes;
    // Weights less their zero point may not fit int8. They are either split into parts that do, each a term
    // of its own, or else shifted by lap_weight_shift, and each group then has one more vector, whose first
    // column sums the input.
    bool is_split;
    lap_term (*term)(const lap_node *node, const struct lap_panel_layout *layout, size_t index);
} lap_panel_layout;

// How many parts of int8 hold weights less their zero point.
int lap_weight_parts(const lap_quant_params *quant);

static inline size_t lap_column_bytes(const lap_panel_layout *layout) {
    return LAP_PANEL_HEADERS * sizeof(int32_t) + layout->terms;
}

size_t lap_group_panel_bytes(const lap_cpu_call *call, const lap_panel_layout *layout);

// Gives the call its packed weights, which other calls may have made already.
lap_status lap_int8_pack(lap_cpu_call *call, const lap_panel_layout *layout, lap_error *error);

#endif
