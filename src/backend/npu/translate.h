// Turns layers into a model for a delegate.
#ifndef LAP_BACKEND_NPU_TRANSLATE_H
#define LAP_BACKEND_NPU_TRANSLATE_H

#include "backend/npu/layers.h"
#include "backend/npu/model.h"

enum { LAP_NPU_RANK = 4 };
enum { LAP_SIGNED_SHIFT = 128 }; // from an int8 code to the uint8 one that means the same

// The elements around an input, which stand for zero.
typedef struct lap_margins {
    int32_t axis[LAP_NPU_RANK][2]; // before and after
} lap_margins;

// Where a tensor's codes are in the graph's f32 memory. A result is its whole storage, in order.
typedef struct lap_port {
    lap_value view;
    lap_levels levels;
    lap_margins margins;
    int tensor;
} lap_port;

// What a delegate can be shown.
typedef struct lap_dialect {
    bool is_unsigned;
    uint32_t no_links; // a bit for each operator whose work as a link is left to the host
} lap_dialect;

// Like a graph's builder, it keeps its first failure, and later calls do no harm.
struct lap_translation {
    lap_npu_model model;
    lap_dialect dialect;
    lap_port *inputs, *results;
    int input_count, result_count;
    lap_arena *arena;
    bool no_memory;
    // Of the latest step.
    const char *refusal;
    bool needs_host; // to lay out an earlier result anew, so the step must start another model
    lap_storage *target;
};

// With room for so many steps. False if memory runs out.
bool lap_translation_open(lap_translation *t, lap_dialect dialect, size_t steps, lap_arena *arena);
// A copy of `t` from before the call undoes it.
void lap_translate(lap_translation *t, const lap_group *group);

// The code of zero, counted from the lowest code.
int lap_zero_code(lap_levels levels);

// Rounds a number below 2^22, ties to even. Unlike rintf, it is inline on every x86.
static inline float lap_nearest(float x) {
    return x + 0x1.8p23F - 0x1.8p23F;
}

// The rest is for the kinds of layer.

// Notes the reason unless it holds. True while the step is sound.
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

// These give a tensor's index.
int lap_add_tensor(lap_translation *t, lap_npu_tensor tensor);
int lap_add_integers(lap_translation *t, const int32_t *items, lap_shape shape);
int lap_take(lap_translation *t, lap_value x);
int lap_take_padded(lap_translation *t, lap_value x, const lap_margins *margins);
int lap_take_as(lap_translation *t, lap_value x,
                lap_levels levels); // for an input that has no levels of its own
// The shape of the tensor that holds the storage, or NULL if it comes from the host.
const lap_shape *lap_shape_inside(const lap_translation *t, const lap_storage *storage);

// Zeroed memory for a constant, or NULL.
void *lap_constant_memory(lap_translation *t, size_t count, size_t size);

// The activation that makes the step's clamps.
int lap_activation(lap_translation *t);
// Each ends the step. `y` is its result as the operator sees it.
void lap_give_operator(lap_translation *t, lap_npu_operator op, lap_value y);
void lap_give_tensor(lap_translation *t, int tensor);

// In filters.c.
void lap_give_clamped(lap_translation *t, lap_value x, lap_value y);
void lap_translate_convolution(lap_translation *t, const lap_node *const *nodes);
void lap_translate_linear(lap_translation *t, const lap_node *const *nodes);
void lap_translate_average_pool(lap_translation *t, const lap_node *const *nodes);
void lap_translate_max_pool(lap_translation *t, const lap_node *const *nodes);
// In elements.c.
void lap_translate_map(lap_translation *t, const lap_node *const *nodes);
void lap_translate_rounding(lap_translation *t, const lap_node *const *nodes);
void lap_translate_copy(lap_translation *t, const lap_node *const *nodes);
void lap_translate_pad(lap_translation *t, const lap_node *const *nodes);
void lap_translate_concatenation(lap_translation *t, const lap_node *const *nodes);
// In lines.c.
void lap_translate_mean(lap_translation *t, const lap_node *const *nodes);
void lap_translate_nearest(lap_translation *t, const lap_node *const *nodes);
void lap_translate_bilinear(lap_translation *t, const lap_node *const *nodes);

#endif
