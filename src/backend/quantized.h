// Reads a fusion group as a layer of a statically quantized model, for kernels with integer arithmetic.
#ifndef LAP_BACKEND_QUANTIZED_H
#define LAP_BACKEND_QUANTIZED_H

#include "backend/group.h"

// A sum of this many products of codes fits 32 bits.
enum { LAP_MAX_INTEGER_TERMS = 1 << 15 };

// Whether a convolution or a linear node multiplies 8-bit activations by constant 8-bit weights, whose scales
// run along the output's channels, if there are several.
bool lap_has_integer_operands(const lap_node *node);

// The constant that a linear node's first epilogue adds to every row, or NULL.
const lap_value *lap_linear_bias(const lap_group *group);

// Clamps and fake quantizes with one scale amount to rounding once, and clamping the code.
typedef struct lap_requantization {
    size_t count;           // of the maps that it stands for; 0 if they do not start with one
    lap_quant_params quant; // of the last one's result
    int32_t low, high;      // the codes that it can give
} lap_requantization;

// The longest one at the start of `maps`, which end with NULL, after a clamp to [low, high].
lap_requantization lap_find_requantization(const lap_node *const *maps, float low, float high);

#endif
