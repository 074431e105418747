// Reductions along a line. The TEAM threads that share a line are its team: either one thread or the whole workgroup.
#include "line.glsl"

layout(constant_id = LAP_TEAM) const uint TEAM = 1;

#define MEMBER (THREAD % TEAM)
shared uvec2 posted[TEAM];

// False for a spare team. No whole workgroup is spare, and PoCL miscompiles barriers that seem conditional.
bool take_line() {
    uint index = TEAM == 1 ? WORKGROUP * THREADS + THREAD : WORKGROUP;
    line = nest_at(index);
    return TEAM > 1 || index < p.nest.count;
}

uvec2 combine(uvec2 a, uvec2 b);

// An all-reduce: gives every thread of the team the combination of all their values.
uvec2 team_total(uvec2 own) {
    if (TEAM == 1) return own;
    posted[THREAD] = own;
    barrier();
    for (uint apart = TEAM / 2; apart > 0; apart /= 2) {
        if (THREAD < apart) posted[THREAD] = combine(posted[THREAD], posted[THREAD + apart]);
        barrier();
    }
    return posted[0];
}
