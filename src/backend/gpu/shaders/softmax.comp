#version 450
#include "team.glsl"

const uint LOG = 1, SAFE = 2; // values of MODE, as in lap_softmax_kind

// Online softmax: each partial result is (the highest element, the sum of exp(element - highest)).
uvec2 combine(uvec2 a, uvec2 b) {
    if (order_of(a.x) < order_of(b.x)) {
        uvec2 lower = a;
        a = b;
        b = lower;
    }
    if (b.x == BITS_OF(-INFINITY)) return a;
    return uvec2(a.x, BITS_OF(F(a.y) + F(b.y) * exp(F(b.x) - F(a.x))));
}

void main() {
    if (!take_line()) return;
    uvec2 own = uvec2(BITS_OF(-INFINITY), 0);
    for (uint i = MEMBER; i < p.input_size; i += TEAM) own = combine(own, uvec2(X(i), BITS_OF(1.0)));
    vec2 total = F(team_total(own));
    float undefined = MODE == SAFE && BITS_OF(total.x) == BITS_OF(-INFINITY) ? 0.0 : NAN;
    for (uint i = MEMBER; i < p.input_size; i += TEAM) {
        float gap = F(X(i)) - total.x;
        Y(i) = BITS_OF(!is_finite(total.x) ? undefined : MODE == LOG ? gap - log(total.y) : exp(gap) / total.y);
    }
}
