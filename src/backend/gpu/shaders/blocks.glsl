// Activations rounded to 8 bits, in blocks of 32 with a scale each, and the packed dot product that multiplies them.
#include "packed_dot.glsl"

layout(constant_id = LAP_MIXED_DOTS) const bool MIXED_DOTS = false; // the device accelerates that form

const uint BLOCKS = COLUMNS / 32; // along a row

// A block is LAP_BLOCK_UNITS of uvec4: two halves of 16 signed bytes, and then its header.
struct Header {
    float scale;
    float squares; // of the activations that came in, for the norm
    ivec2 sums;    // of all its bytes and of the second half's, negated
};

Header header_of(uvec4 unit) {
    return Header(uintBitsToFloat(unit.x), uintBitsToFloat(unit.y), ivec2(unit.zw));
}

uvec4 unit_of(Header header) {
    return uvec4(floatBitsToUint(header.scale), floatBitsToUint(header.squares), header.sums);
}

// The activations are signed, and the codes are unsigned with MIXED_DOTS. Drivers fuse the addition.
int add_dot(int sum, uint activations, uint codes) {
    if (MIXED_DOTS) return sum + mixed_dot(activations, codes, 0);
    return sum + signed_dot(activations, codes, 0);
}
