// Reads the keys, at binding 2, and the values, at binding 3. tensor/cache.h has the blocks of an 8-bit cache.
layout(constant_id = LAP_CACHE) const uint CACHE = LAP_ELEMENT_F16;

// Four signed bytes times a scale, as f16, which holds them exactly.
uvec2 scaled_halves(uint codes, float scale) {
    vec4 four = vec4(ivec4(codes) << ivec4(24, 16, 8, 0) >> 24) * scale;
    return uvec2(packHalf2x16(four.xy), packHalf2x16(four.zw));
}

// Declares name(index), for one element of any cache, and name_halves(index), for eight of an f16 or 8-bit one.
#define CACHE_READER(name, slot)                                                                     \
    INPUT(slot, uint, name##1);                                                                      \
    INPUT(slot, uvec4, name##4);                                                                     \
    float name(uint index) {                                                                         \
        if (CACHE == LAP_ELEMENT_F32) return uintBitsToFloat(name##1[index]);                        \
        if (CACHE == LAP_ELEMENT_F16) return unpackHalf2x16(name##1[index / 2])[index % 2];          \
        int code = int(name##1[index / 32 + 1 + index / 4]) << (24 - index % 4 * 8) >> 24;           \
        return float(code) * uintBitsToFloat(name##1[index / 32 * 9]);                               \
    }                                                                                                \
    uvec4 name##_halves(uint index) {                                                                \
        if (CACHE == LAP_ELEMENT_F16) return name##4[index / 8];                                     \
        uint word = index / 32 + 1 + index / 4;                                                      \
        float scale = uintBitsToFloat(name##1[index / 32 * 9]);                                      \
        return uvec4(scaled_halves(name##1[word], scale), scaled_halves(name##1[word + 1], scale));  \
    }

CACHE_READER(keys, 2)
CACHE_READER(values, 3)
