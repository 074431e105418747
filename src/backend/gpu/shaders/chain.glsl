// A chain of maps on four elements: some steps, an activation, and more steps. The steps take their numbers from
// p.chain in turn. One of them may read another tensor.
#include "activation.glsl"
#include "quads.glsl"

layout(constant_id = LAP_EARLY_STEPS) const uint EARLY_STEPS = 0;
layout(constant_id = LAP_LATE_STEPS) const uint LATE_STEPS = 0;

vec4 take_step(uint step, vec4 a, vec4 other, inout uint next) {
    if (step == 0) return a;
    if (step == LAP_CHAIN_ADD) return a + other;
    if (step == LAP_CHAIN_SUB) return a - other;
    if (step == LAP_CHAIN_SUB_FROM) return other - a;
    if (step == LAP_CHAIN_MUL) return a * other;
    float alpha = F(p.chain.numbers[next++]), beta = F(p.chain.numbers[next++]);
    if (step == LAP_CHAIN_AFFINE) return a * alpha + beta;
    if (step == LAP_CHAIN_CLAMP)
        return vec4(bounded(a.x, alpha, beta), bounded(a.y, alpha, beta), bounded(a.z, alpha, beta), bounded(a.w, alpha, beta));
    uint bounds = p.chain.numbers[next++];
    precise vec4 rounded = clamp(roundEven(a * alpha), -float(bounds & 0xffffu), float(bounds >> 16)) * beta;
    return rounded;
}

vec4 take_steps(uint steps, vec4 a, vec4 other, inout uint next) {
    [[unroll]] for (uint i = 0; i < LAP_CHAIN_STEPS; i++)
        a = take_step(steps >> LAP_CHAIN_STEP_BITS * i & (1u << LAP_CHAIN_STEP_BITS) - 1, a, other, next);
    return a;
}

vec4 other_at(uint start, uint step, uint count) {
    return HAS_FORM(OTHER, LAP_FORM_PRESENT) ? load_numbers(OTHER, start, step, count) : vec4(0);
}

vec4 run_chain(vec4 a, vec4 other) {
    uint next = 0;
    a = take_steps(EARLY_STEPS, a, other, next);
    [[unroll]] for (uint i = 0; i < 4; i++) a[i] = activate(a[i], 0, 0);
    return take_steps(LATE_STEPS, a, other, next);
}
