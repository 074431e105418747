#version 450
// Attention for few tokens over an f16 or 8-bit cache. A workgroup takes one token and head. It forms teams of neighbouring
// lanes, each lane holding eight columns; a team runs through its own keys, and the teams meet only at the end.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "attention.glsl"

INPUT(1, vec4, query);

const uint LANES = MODE; // in a team: a power of two that covers the head
const uint TEAMS = THREADS / LANES;
const uint KEYS = 4; // that a team has in flight

shared float team_highest[TEAMS], team_sum[TEAMS];
shared vec4 team_weighted[THREADS * 2];

float team_total(float own) {
    [[unroll]] for (uint apart = 1; apart < LANES; apart *= 2) own += subgroupShuffleXor(own, apart);
    return own;
}

void main() {
    Place place = find_place();
    uint thread = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
    uint team = thread / LANES, lane = min(thread % LANES, HEAD_SIZE / 8 - 1);
    uint end = end_of_keys(place, place.block), start = at(p.query, place.block, place.head) / 4 + lane * 2;
    float scale = thread % LANES == lane ? p.scale : 0.0; // spare lanes add nothing to a score
    vec4 left = query[start] * scale, right = query[start + 1] * scale;

    float highest = NO_SCORE, sum = 0;
    mat2x4 weighted = mat2x4(0);
    for (uint first = place.split * p.span; first < end; first += TEAMS * KEYS) {
        uvec4 key[KEYS], value[KEYS];
        [[unroll]] for (uint i = 0; i < KEYS; i++) {
            uint index = min(first + i * TEAMS + team, end - 1);
            key[i] = keys_halves(key_at(place, index) + lane * 8);
            value[i] = values_halves(value_at(place, index) + lane * 8);
        }
        [[unroll]] for (uint i = 0; i < KEYS; i++) {
            float score = team_total(dot(left, from_halves(key[i].xy)) + dot(right, from_halves(key[i].zw)));
            bool seen = first + i * TEAMS + team < end;
            float raised = seen ? max(highest, score) : highest;
            float fade = exp(highest - raised), weight = seen ? exp(score - raised) : 0.0;
            highest = raised;
            sum = sum * fade + weight;
            weighted = weighted * fade + mat2x4(from_halves(value[i].xy), from_halves(value[i].zw)) * weight;
        }
    }

    if (thread % LANES == 0) team_highest[team] = highest;
    barrier();
    float overall = NO_SCORE;
    for (uint i = 0; i < TEAMS; i++) overall = max(overall, team_highest[i]);
    float fade = exp(highest - overall);
    if (thread % LANES == 0) team_sum[team] = sum * fade;
    team_weighted[thread * 2] = weighted[0] * fade;
    team_weighted[thread * 2 + 1] = weighted[1] * fade;
    barrier();
    for (uint column = thread; column < HEAD_SIZE; column += THREADS) {
        vec2 totals = vec2(0);
        for (uint i = 0; i < TEAMS; i++)
            totals += vec2(team_weighted[i * LANES * 2 + column / 4][column % 4], team_sum[i]);
        store_result(place, place.block, column, totals.x, overall, totals.y);
    }
}
