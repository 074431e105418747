// Shared by the convolution kernels. MODE says that it is transposed.
#include "window.glsl"

INPUT(2, float, weights);
INPUT(3, float, bias);

float finish(uint channel, float sum) {
    return bounded(sum + bias[p.bias_offset + channel * p.bias_stride], p.low, p.high);
}
