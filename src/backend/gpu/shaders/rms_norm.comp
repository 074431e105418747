#version 450
// RMSNorm, the baseline.
#include "norm.glsl"

OUTPUT(0, float, y);

void main() {
    float factor = norm_factor();
    for (uint i = THREAD; i < p.size; i += THREADS) y[at(p.y, WORKGROUP) + i] = normed(i, factor);
}
