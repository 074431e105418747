// Conversions between f32 and f16. Vulkan lets a driver round toward zero and flush denormals, as Adreno's does, in
// packHalf2x16 and unpackHalf2x16 too. A shader may count on better only if it declares a float control:
//
//     ROUNDS_TO_EVEN    f16 arithmetic rounds to nearest
//     KEEPS_DENORMALS   f16 denormals are not flushed
#if defined(ROUNDS_TO_EVEN) || defined(KEEPS_DENORMALS)
#extension GL_EXT_spirv_intrinsics : require
#endif
#ifdef ROUNDS_TO_EVEN // SPIR-V's RoundingModeRTE
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4467], 4462, 16);
#endif
#ifdef KEEPS_DENORMALS // DenormPreserve
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4464], 4459, 16);
#endif

// Rounds to nearest, ties to even, and saturates. NaN stays NaN.
uint to_halves(vec2 pair) {
#if defined(ROUNDS_TO_EVEN) && defined(KEEPS_DENORMALS)
    return packFloat2x16(f16vec2(mix(clamp(pair, -65504.0, 65504.0), pair, isnan(pair))));
#else
    uvec2 bits = floatBitsToUint(pair), magnitude = min(bits & 0x7fffffffu, floatBitsToUint(65504.0));
    uvec2 normal = (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
    uvec2 denormal = uvec2(roundEven(min(uintBitsToFloat(magnitude), 1.0) * exp2(24.0)));
    uvec2 halves = mix(normal, denormal, lessThan(magnitude, uvec2(113u << 23))) | bits >> 16 & 0x8000u;
    halves = mix(halves, uvec2(0x7e00u), greaterThan(bits & 0x7fffffffu, uvec2(0x7f800000u)));
    return halves.x | halves.y << 16;
#endif
}

// For halves among which there is no denormal.
vec4 from_normal_halves(uvec2 halves) {
    return vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y));
}

// Which of the two halves in each word are denormals or zeros, as their bit 15.
#define WITHOUT_EXPONENT(halves) (~(((halves) & 0x7c007c00u) + 0x7c007c00u) & 0x80008000u)

bool has_denormal(uvec4 halves) {
    return (WITHOUT_EXPONENT(halves) & (halves & 0x03ff03ffu) + 0x7fff7fffu) != uvec4(0);
}

// For any halves. A denormal is given the smallest normal exponent, and the leading one that this implies is taken off.
vec4 from_halves(uvec2 halves) {
#ifdef KEEPS_DENORMALS
    return from_normal_halves(halves);
#else
    uvec2 leading_ones = WITHOUT_EXPONENT(halves) >> 5;
    precise vec4 exact = from_normal_halves(halves | leading_ones) - from_normal_halves(halves & 0x80008000u | leading_ones);
    return exact;
#endif
}
