// Translates layers into TensorFlow Lite's operators, which make the model that a delegate is given.
#ifndef LAP_BACKEND_NPU_TRANSLATE_H
#define LAP_BACKEND_NPU_TRANSLATE_H

#include "backend/npu/layers.h"
#include "backend/npu/model.h"

enum { LAP_NPU_RANK = 4 };
enum { LAP_SIGNED_SHIFT = 128 }; // from an int8 code to the uint8 one that means the same

// Zero padding around an input.
typedef struct lap_margins {
    int32_t axis[LAP_NPU_RANK][2]; // before and after
} lap_margins;

// Ties a tensor of the model to the f32 value in the graph that it is the codes of. For a result, that is
// the whole storage, in order.
typedef struct lap_port {
    lap_value view;
    lap_quant_params quant;
    lap_margins margins;
    int tensor;
} lap_port;

// The form of model that a delegate accepts.
typedef struct lap_dialect {
    bool is_unsigned;
    uint32_t host_glue; // a bit for each operator that the host stands in for, where it is only glue
} lap_dialect;

// Like a graph's builder, it keeps its first failure, and later calls do no harm.
typedef struct lap_translation {
    lap_npu_model model;
    lap_dialect dialect;
    lap_port *inputs, *results;
    int input_count, result_count;
    lap_arena *arena;
    bool no_memory;
    // Of the latest layer.
    const char *refusal;
    bool needs_host; // to lay out an earlier result anew, so the layer must start another model
    lap_storage *target;
    lap_quant_params quant; // of the target
} lap_translation;

// With room for so many layers. False if memory runs out.
bool lap_translation_open(lap_translation *t, lap_dialect dialect, size_t layers, lap_arena *arena);
// A copy of `t` from before the call undoes it.
void lap_translate(lap_translation *t, const lap_group *group);

// For parameters that lap_npu_quant_params gave.
static inline bool lap_is_quantized_alike(lap_quant_params a, lap_quant_params b) {
    return a.scale == b.scale && a.zero_point == b.zero_point && a.low == b.low && a.high == b.high;
}

// Rounds a number below 2^22, ties to even. Unlike rintf, it is inline on every x86.
static inline float lap_nearest(float x) {
    return x + 0x1.8p23F - 0x1.8p23F;
}

// The rest is for the kinds of layer.

// Notes the reason unless it holds. True while the layer is sound.
bool lap_require(lap_translation *t, bool holds, const char *reason);
#define LAP_STRANGE_LAYOUT "its tensors do not lie in memory as an NPU's do"

// The first element of a constant f32 value, or NULL.
const float *lap_constant_floats(const lap_value *x);
// Whether the value is its whole storage, in order.
bool lap_is_whole(const lap_value *x);
// `x` with four axes, in the order that those of `model` have in memory. Axes of size 1 there go first.
lap_value lap_as_laid_out(lap_translation *t, const lap_value *x, const lap_value *model);
// [N, C, 1, H, W] as [N, H, W, C].
lap_value lap_as_image(lap_translation *t, const lap_value *x);

// These give the index of a tensor of the model. To take a value is to use it as an operator's input.
int lap_add_tensor(lap_translation *t, lap_npu_tensor tensor);
int lap_add_integers(lap_translation *t, const int32_t *items, lap_shape shape);
int lap_take(lap_translation *t, lap_value x);
int lap_take_padded(lap_translation *t, lap_value x, const lap_margins *margins);
// For a float input, which the host quantizes with these parameters.
int lap_take_as(lap_translation *t, lap_value x, lap_quant_params quant);
// The shape of the tensor that holds the storage, or NULL if it comes from the host.
const lap_shape *lap_shape_inside(const lap_translation *t, const lap_storage *storage);

// Zeroed memory for a constant, or NULL.
void *lap_constant_memory(lap_translation *t, size_t count, size_t size);

// The fused activation that does the layer's clamps.
int lap_activation(lap_translation *t);
// Each ends the layer. `y` is its result as the operator sees it.
void lap_give_operator(lap_translation *t, lap_npu_operator op, lap_value y);
void lap_give_tensor(lap_translation *t, int tensor);

// The translators. `nodes` are a layer's, and end with NULL.
// In filters.c.
void lap_give_clamped(lap_translation *t, lap_value x, lap_value y);
void lap_translate_convolution(lap_translation *t, const lap_node *const *nodes);
void lap_translate_linear(lap_translation *t, const lap_node *const *nodes);
void lap_translate_average_pool(lap_translation *t, const lap_node *const *nodes);
void lap_translate_max_pool(lap_translation *t, const lap_node *const *nodes);
// In elements.c.
void lap_translate_map(lap_translation *t, const lap_node *const *nodes);
void lap_translate_quantize(lap_translation *t, const lap_node *const *nodes);
void lap_translate_copy(lap_translation *t, const lap_node *const *nodes);
void lap_translate_pad(lap_translation *t, const lap_node *const *nodes);
void lap_translate_concatenation(lap_translation *t, const lap_node *const *nodes);
// In resampling.c.
void lap_translate_mean(lap_translation *t, const lap_node *const *nodes);
void lap_translate_nearest(lap_translation *t, const lap_node *const *nodes);
void lap_translate_bilinear(lap_translation *t, const lap_node *const *nodes);

#endif
