// Groups a graph's nodes into the quantized layers that an NPU has. A layer is one primitive or one labelled
// composite. Unless it only moves elements, the clamps and the fake quantize that requantize its result
// follow.
#ifndef LAP_BACKEND_NPU_LAYERS_H
#define LAP_BACKEND_NPU_LAYERS_H

#include "backend/backend.h"

typedef enum lap_npu_layer_kind {
    LAP_NO_LAYER,
    LAP_LAYER_CONVOLUTION,
    LAP_LAYER_FULLY_CONNECTED, // a linear node, and perhaps the addition of a bias
    LAP_LAYER_ADD,
    LAP_LAYER_MAP,
    LAP_LAYER_AVERAGE_POOL,
    LAP_LAYER_MEAN,
    LAP_LAYER_BILINEAR,
    LAP_LAYER_QUANTIZE, // the requantization alone
    // The rest only move elements.
    LAP_LAYER_MAX_POOL,
    LAP_LAYER_NEAREST,
    LAP_LAYER_COPY,
    LAP_LAYER_PAD,
    LAP_LAYER_CONCATENATION,
    LAP_LAYER_KIND_COUNT,
} lap_npu_layer_kind;

static inline bool lap_layer_requantizes(lap_npu_layer_kind kind) {
    return kind != LAP_NO_LAYER && kind <= LAP_LAYER_QUANTIZE;
}

typedef struct lap_npu_layer {
    lap_group group;
    const char *refusal;
} lap_npu_layer;

typedef struct lap_layers {
    lap_npu_layer *items;
    size_t count;
    lap_npu_layer **of_node; // NULL for a node in none
} lap_layers;

// The lists are in the arena.
lap_status lap_find_quantized_layers(const lap_graph *graph, lap_arena *arena, lap_layers *layers,
                                     lap_error *error);

lap_npu_layer_kind lap_layer_kind_of(const lap_group *group);

// An activation's parameters in uint8 codes, with the zero point that suits an NPU. The scale is 0 unless the
// storage is quantized per tensor, to 8 bits.
lap_quant_params lap_npu_quant_params(const lap_storage *storage);

// Whether no code stands for a negative number, as after a ReLU.
static inline bool lap_starts_at_zero(lap_quant_params quant) {
    return quant.low == quant.zero_point;
}

// Whether saturating to 8 bits is all the clamping that the range needs.
static inline bool lap_has_every_code(lap_quant_params quant) {
    return quant.high - quant.low == UINT8_MAX;
}

// Whether the layer does enough arithmetic to pay for moving its tensors to an NPU and back.
static inline bool lap_layer_is_heavy(const lap_group *group) {
    return group->main->op == LAP_OP_CONVOLUTION || group->main->op == LAP_OP_LINEAR;
}

#endif
