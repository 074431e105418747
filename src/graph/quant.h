// Quantization parameters of a graph's tensors.
//
// A graph's nodes mean f32 arithmetic, also in a statically quantized model: it uses fake quantization, in
// which a tensor has the real numbers that its integer codes stand for. The parameters say which numbers
// those are, so that a back end with integer arithmetic can go back to the codes without loss.
#ifndef LAP_GRAPH_QUANT_H
#define LAP_GRAPH_QUANT_H

#include <stdbool.h>
#include <stdint.h>

// Each element is (code - zero_point) * scale, for an integer code from `low` to `high`. The codes are not
// stored a second time, since dividing by the scale gives them back exactly.
typedef struct lap_quant_params {
    float scale; // 0 if the tensor is not quantized. With `scales`, the largest of them
    int32_t zero_point;
    int32_t low, high; // narrower than the codes' type after a clamp, such as a ReLU
    // Per-channel quantization of weights; otherwise NULL. The axis is named by its stride in the storage,
    // which no view changes: element i of the storage has scales[i / channel_stride % channels]. A channel
    // of zeros may have a scale of 0.
    const float *scales;
    int64_t channels, channel_stride;
} lap_quant_params;

// Codes and zero points stay within this, so that f32 holds them exactly and their sums cannot overflow.
enum { LAP_MAX_CODE = 1 << 16 };

// Whether int8 or uint8 can hold the codes and the zero point.
static inline bool lap_quant_fits_byte(const lap_quant_params *quant) {
    return quant->scale && quant->low <= quant->zero_point && quant->zero_point <= quant->high &&
           quant->high - quant->low <= UINT8_MAX;
}

// The same, for an activation: all its elements have one scale.
static inline bool lap_quant_is_bytes(const lap_quant_params *quant) {
    return lap_quant_fits_byte(quant) && !quant->scales;
}

// How memory holds such an activation. As codes, element i is byte i, and the lowest code is the lowest byte.
typedef enum lap_codes { LAP_NO_CODES, LAP_SIGNED_CODES, LAP_UNSIGNED_CODES } lap_codes;

// Follows the last code, so that kernels can read whole vectors.
enum { LAP_CODES_SLACK = 64 };

// What is added to a code to give its byte.
static inline int32_t lap_code_shift(const lap_quant_params *quant, lap_codes codes) {
    return (codes == LAP_SIGNED_CODES ? INT8_MIN : 0) - quant->low;
}

// The parameters of some rows of a matrix, whose channels are its rows.
static inline lap_quant_params lap_quant_rows(lap_quant_params quant, int64_t first, int64_t count) {
    if (!quant.scales) return quant;
    if (first + count > quant.channels) return (lap_quant_params){0};
    quant.scales += first;
    quant.channels = count;
    return quant;
}

#endif
