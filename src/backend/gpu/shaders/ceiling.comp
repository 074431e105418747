#version 450
// Measures peak bandwidth or peak arithmetic: it only reads, or only multiplies and adds. The store depends on a result
// that never occurs, which keeps the compiler from removing the work.
#define PARAMS lap_ceiling_params
#include "common.glsl"

OUTPUT(0, vec4, y);
INPUT(1, vec4, x);

vec4 read() {
    uint first = WORKGROUP % p.period * LAP_CEILING_LOADS * THREADS + THREAD;
    vec4 sum = vec4(0);
    for (uint i = 0; i < LAP_CEILING_LOADS; i += 4)
        sum += x[first + i * THREADS] + x[first + (i + 1) * THREADS] + x[first + (i + 2) * THREADS] +
               x[first + (i + 3) * THREADS];
    return sum;
}

vec4 multiply() {
    vec4 a = x[THREAD], b = x[THREAD + 1], factor = vec4(p.factor);
    for (uint i = 0; i < LAP_CEILING_ROUNDS; i++)
        [[unroll]] for (uint k = 0; k < LAP_CEILING_ROUND_OPERATIONS / 16; k++) {
            a = fma(a, factor, factor);
            b = fma(b, factor, factor);
        }
    return a + b;
}

void main() {
    vec4 result = MODE == LAP_CEILING_READS ? read() : multiply();
    if (dot(result, result) == p.factor) y[0] = result;
}
