#version 450
// Flash decoding: attention for few tokens over an f16 or 8-bit cache. A workgroup takes one token and one split of its
// keys. It forms teams of neighbouring threads, each thread holding eight columns; a team runs through its own keys
// for one head, and the teams' softmaxes are joined only at the end. The teams of the workgroup's heads read the same
// keys at the same time, so memory gives each once.
#include "attention.glsl"

INPUT(1, vec4, query);

layout(constant_id = LAP_TEAM) const uint LANES = 1; // in a team: a power of two that covers the head
layout(constant_id = LAP_FEW_REGISTERS) const bool FEW_REGISTERS = false;
const uint TEAMS = THREADS / LANES, HEAD_TEAMS = TEAMS / HEADS;

shared float team_highest[TEAMS], team_sum[TEAMS];
shared vec4 posted[THREADS];
shared float team_weighted[THREADS * 8];

float highest = NO_SCORE, sum = 0;
mat2x4 own_query, weighted = mat2x4(0);

float part_of_score(uvec4 key) {
    return dot(own_query[0], widened(key)[0]) + dot(own_query[1], widened(key)[1]);
}

// Not by shuffles, which were the slower on a large GPU, and which Mesa makes a loop of on Mali.
vec4 team_total(vec4 own) {
    posted[THREAD] = own;
    barrier();
    own = vec4(0);
    for (uint lane = 0; lane < LANES; lane++) own += posted[THREAD / LANES * LANES + lane];
    barrier();
    return own;
}

// Spelled out, so that V3D keeps no array in memory.
void fetch_four(uvec4 from, out uvec4 a, out uvec4 b, out uvec4 c, out uvec4 d) {
    a = values_eight(from.x), b = values_eight(from.y), c = values_eight(from.z), d = values_eight(from.w);
}

// The values are fetched early if there is room, so that their wait overlaps the keys'.
void take_four(Place place, uint head, uvec4 wanted, uint end, uint column) {
    uvec4 four = min(wanted, end - 1);
    uvec4 rows = uvec4(row_of(place, four.x), row_of(place, four.y), row_of(place, four.z), row_of(place, four.w));
    uvec4 read = rows * p.keys.stride + column;
    uvec4 keys = read + keys_start(place), values = read + values_start(place), a, b, c, d;
    if (!FEW_REGISTERS) fetch_four(values, a, b, c, d);
    vec4 scores = vec4(part_of_score(keys_eight(keys.x)), part_of_score(keys_eight(keys.y)),
                       part_of_score(keys_eight(keys.z)), part_of_score(keys_eight(keys.w)));
    scores = team_total(scores);
    if (FEW_REGISTERS) fetch_four(values, a, b, c, d);

    if (BIASED) {
        uvec4 i = at(p.bias, place.block, place.head + head) + four;
        scores += vec4(bias[i.x], bias[i.y], bias[i.z], bias[i.w]);
    }
    bvec4 seen = lessThan(wanted, uvec4(end));
    scores = mix(vec4(NO_SCORE), scores, seen);
    float raised = max(max(highest, scores.x), max(max(scores.y, scores.z), scores.w)), fade = exp(highest - raised);
    vec4 weights = mix(vec4(0), exp(scores - raised), seen);
    highest = raised;
    sum = sum * fade + dot(weights, vec4(1));
    weighted = weighted * fade + widened(a) * weights.x + widened(b) * weights.y + widened(c) * weights.z + widened(d) * weights.w;
}

float highest_of(uint head) {
    float overall = NO_SCORE;
    [[unroll]] for (uint i = 0; i < HEAD_TEAMS; i++) overall = max(overall, team_highest[i * HEADS + head]);
    return overall;
}

void finish(Place place, uint head, uint column) {
    vec2 totals = vec2(0);
    [[unroll]] for (uint i = 0; i < HEAD_TEAMS; i++) {
        uint team = i * HEADS + head;
        totals += vec2(team_weighted[team * LANES * 8 + column], team_sum[team]);
    }
    place.head += head;
    Target target = find_target(place, place.block, column == 0, p.splits > 1 ? highest_of(head) : 0.0, totals.y);
    y[target.start + column] = totals.x * target.factor;
}

void main() {
    Place place = find_place();
    uint team = THREAD / LANES, head = team % HEADS, lane = min(THREAD % LANES, HEAD_SIZE / 8 - 1);
    uint end = end_of_keys(place, place.block), start = at(p.query, place.block, place.head + head) / 4 + lane * 2;
    // Spare lanes add nothing to a score.
    own_query = mat2x4(query[start], query[start + 1]) * (THREAD % LANES == lane ? p.scale : 0.0);
    for (uint first = start_of_keys(place, place.block); first < end; first += HEAD_TEAMS * 4)
        take_four(place, head, first + team / HEADS + HEAD_TEAMS * uvec4(0, 1, 2, 3), end, lane * 8);

    if (THREAD % LANES == 0) team_highest[team] = highest;
    barrier();
    float fade = exp(highest - highest_of(head));
    if (THREAD % LANES == 0) team_sum[team] = sum * fade;
    [[unroll]] for (uint i = 0; i < 8; i++) team_weighted[THREAD * 8 + i] = weighted[i / 4][i % 4] * fade;
    barrier();
    for (uint item = THREAD; item < HEADS * HEAD_SIZE; item += THREADS) finish(place, item / HEAD_SIZE, item % HEAD_SIZE);
}
