// The start of every shader. Define PARAMS, one of the structs of interface.h, before including it.
#extension GL_EXT_control_flow_attributes : require
#include "interface.h"
#include "f16.glsl"

layout(local_size_x_id = LAP_THREADS) in;
layout(constant_id = LAP_ELEMENT) const uint ELEMENT = LAP_ELEMENT_F32;
layout(constant_id = LAP_MODE) const uint MODE = 0;
layout(constant_id = LAP_HEAD_SIZE) const uint HEAD_SIZE = 8;

#define THREADS gl_WorkGroupSize.x
#define THREAD gl_LocalInvocationID.x

layout(push_constant) uniform Push {
    uint first_workgroup;
    PARAMS p;
};

// A launch may be cut into several dispatches.
#define WORKGROUP (first_workgroup + gl_WorkGroupID.x)

#define INPUT(slot, type, name) layout(binding = slot) readonly buffer name##_block { type name[]; }
#define OUTPUT(slot, type, name) layout(binding = slot) writeonly buffer name##_block { type name[]; }

uint at(lap_view view, uint row) {
    return view.offset + row * view.stride;
}

uint at(lap_view view, uint row, uint head) {
    return view.offset + row * view.stride + head * view.head_stride;
}

// SiLU, or GELU by way of tanh. The clamp keeps exp finite: some drivers turn a division by infinity into NaN.
vec4 activate_gate(vec4 x) {
    vec4 z = MODE == LAP_THEN_GATE_GELU ? 1.59576912161 * (x + 0.044715 * x * x * x) : x;
    return x / (1.0 + exp(min(-z, 80.0)));
}

vec2 rotate(vec2 pair, vec2 cos_sin) {
    return vec2(pair.x * cos_sin.x - pair.y * cos_sin.y, pair.x * cos_sin.y + pair.y * cos_sin.x);
}
