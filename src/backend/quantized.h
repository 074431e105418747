// Reads a fusion group as a layer of a statically quantized model, for kernels with integer arithmetic.
#ifndef LAP_BACKEND_QUANTIZED_H
#define LAP_BACKEND_QUANTIZED_H

#include "backend/group.h"

// A sum of this many products of codes fits 32 bits.
enum { LAP_MAX_INTEGER_TERMS = 1 << 15 };

// Whether a convolution or a linear node multiplies 8-bit activations by constant 8-bit weights, whose scales
// run along the output's channels, if there are several.
bool lap_has_integer_operands(const lap_node *node);

// What must be added to weights less their zero point so that they fit int8.
int32_t lap_weight_shift(const lap_quant_params *quant);

// A weight's code less its zero point, from the weight over its scale. NaN, from a scale that has no inverse,
// gives 0.
static inline int32_t lap_weight_code(float steps) {
    // The cast rounds to nearest while the number is positive.
    return steps > -UINT8_MAX - 1 && steps < UINT8_MAX + 1 ? (int32_t)(steps + 256.5F) - 256 : 0;
}

// Whether a pool or a reduction takes sums or maxima of 8-bit activations, and can be written as `pool`,
// whose output is dense. A global average pool is lowered to such a reduction.
bool lap_as_integer_pool(const lap_node *node, lap_node *pool);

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
