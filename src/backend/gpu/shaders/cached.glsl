// Reads the keys, at binding 2, and the values, at binding 3. tensor/cache.h has the blocks of an 8-bit cache.
layout(constant_id = LAP_CACHE) const uint CACHE = LAP_ELEMENT_F16;

// Declares name(index), for one element of any cache, and name_eight(index), for eight of an f16 or 8-bit one. Those
// stay packed, as eight halves or as eight codes and their scale, so that they take few registers until they are used.
#define CACHE_READER(name, slot)                                                                     \
    INPUT(slot, uint, name##1);                                                                      \
    INPUT(slot, uvec4, name##4);                                                                     \
    float name(uint index) {                                                                         \
        if (CACHE == LAP_ELEMENT_F32) return uintBitsToFloat(name##1[index]);                        \
        if (CACHE == LAP_ELEMENT_F16) return from_halves(uvec2(name##1[index / 2]))[index % 2];      \
        int code = int(name##1[index / 32 + 1 + index / 4]) << (24 - index % 4 * 8) >> 24;           \
        return float(code) * uintBitsToFloat(name##1[index / 32 * 9]);                               \
    }                                                                                                \
    uvec4 name##_eight(uint index) {                                                                 \
        if (CACHE == LAP_ELEMENT_F16) return name##4[index / 8];                                     \
        uint word = index / 32 + 1 + index / 4;                                                      \
        return uvec4(name##1[word], name##1[word + 1], name##1[index / 32 * 9], 0);                  \
    }

CACHE_READER(keys, 2)
CACHE_READER(values, 3)

vec4 from_signed_bytes(uint word) {
    return vec4(ivec4(word) << ivec4(24, 16, 8, 0) >> 24);
}

mat2x4 widened(uvec4 eight) {
    if (CACHE == LAP_ELEMENT_F16) return mat2x4(from_halves(eight.xy), from_halves(eight.zw));
    return mat2x4(from_signed_bytes(eight.x), from_signed_bytes(eight.y)) * uintBitsToFloat(eight.z);
}
