// The activations that may follow a convolution. `alpha` and `beta` are the map's.
#include "math.glsl"

layout(constant_id = LAP_ACTIVATION) const uint ACTIVATION = 0;

float activate(float a, float alpha, float beta) {
    switch (ACTIVATION) {
    case LAP_ACTIVATE_CLAMP: return bounded(a, alpha, beta);
    case LAP_ACTIVATE_HARDSWISH: return hardswish(a);
    case LAP_ACTIVATE_SILU: return a * sigmoid(a);
    case LAP_ACTIVATE_GELU: return gelu(a);
    case LAP_ACTIVATE_SIGMOID: return sigmoid(a);
    case LAP_ACTIVATE_FAKE_QUANTIZE: return roundEven(a * alpha) * beta;
    }
    return a;
}
