#version 450
// MODE is the lap_reduction. Values travel with their index.
#include "team.glsl"

// Higher for an element that is a better pick. A NaN is the best either way.
int merit(uint bits) {
    bool highest = MODE == MAX || MODE == ARGMAX;
    return highest || !INTEGERS && is_nan(F(bits)) ? order_of(bits) : ~order_of(bits);
}

uvec2 combine(uvec2 a, uvec2 b) {
    if (MODE == SUM) return uvec2(plus(a.x, b.x));
    if (MODE == PRODUCT) return uvec2(INTEGERS ? a.x * b.x : BITS_OF(F(a.x) * F(b.x)));
    return merit(b.x) > merit(a.x) || merit(b.x) == merit(a.x) && b.y < a.y ? b : a;
}

void main() {
    if (!take_line()) return;
    uvec2 own = uvec2(MODE == SUM ? 0 : MODE != PRODUCT ? X(0) : INTEGERS ? 1 : BITS_OF(1.0), 0);
    for (uint i = MEMBER; i < p.input_size; i += TEAM) own = combine(own, uvec2(X(i), i));
    own = team_total(own);
    if (MEMBER == 0) Y(0) = MODE >= ARGMAX ? own.y : own.x;
}
