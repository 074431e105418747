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

// A lane's columns of one key and value.
struct Row {
    uvec4 key, value;
};

Row fetch(Place place, uint index, uint lane) {
    return Row(keys_halves(key_at(place, index) + lane * 8), values_halves(value_at(place, index) + lane * 8));
}

float highest = NO_SCORE, sum = 0;
mat2x4 weighted = mat2x4(0);

void take(Row row, bool seen, vec4 left, vec4 right) {
    float score = team_total(dot(left, from_halves(row.key.xy)) + dot(right, from_halves(row.key.zw)));
    float raised = seen ? max(highest, score) : highest;
    float fade = exp(highest - raised), weight = seen ? exp(score - raised) : 0.0;
    highest = raised;
    sum = sum * fade + weight;
    weighted = weighted * fade + mat2x4(from_halves(row.value.xy), from_halves(row.value.zw)) * weight;
}

void main() {
    Place place = find_place();
    // Some drivers run narrower subgroups than gl_SubgroupSize says.
    uint thread = gl_SubgroupID * (THREADS / gl_NumSubgroups) + gl_SubgroupInvocationID;
    uint team = thread / LANES, lane = min(thread % LANES, HEAD_SIZE / 8 - 1);
    uint end = end_of_keys(place, place.block), start = at(p.query, place.block, place.head) / 4 + lane * 2;
    float scale = thread % LANES == lane ? p.scale : 0.0; // spare lanes add nothing to a score
    vec4 left = query[start] * scale, right = query[start + 1] * scale;

    for (uint first = place.split * p.span; first < end; first += TEAMS * KEYS) {
        // Spelled out, since V3D keeps an array in memory if a loop with shuffles indexes it.
        uvec4 rows = first + team + TEAMS * uvec4(0, 1, 2, 3), read = min(rows, end - 1);
        Row a = fetch(place, read.x, lane), b = fetch(place, read.y, lane);
        Row c = fetch(place, read.z, lane), d = fetch(place, read.w, lane);
        take(a, rows.x < end, left, right);
        take(b, rows.y < end, left, right);
        take(c, rows.z < end, left, right);
        take(d, rows.w < end, left, right);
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
