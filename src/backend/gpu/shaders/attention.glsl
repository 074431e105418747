// Shared by the attention kernels. Each keeps a running softmax: the highest score so far, and the sums of
// exp(score - highest) and of the values weighted by it. So no kernel stores the scores of a whole row.
//
// When the keys are cut into several splits, binding 0 is scratch memory with a record for each token, head and
// split: the highest score, the sum, two spare floats and the weighted values. attention_merge.comp joins those.
#define PARAMS lap_attention_params
#include "common.glsl"
#include "cached.glsl"
#include "position.glsl"

layout(constant_id = LAP_ROWS) const uint HEADS = 1; // that a workgroup takes; they share their keys

OUTPUT(0, float, y);
OUTPUT(0, vec4, y4);

const float NO_SCORE = -1e30; // finite, so that the difference of two is no NaN

// Where a workgroup works: on one split, for one token or one block of them.
struct Place {
    uint head, key_head, split, block;
    uint first, end; // of the split's keys
};

const bool SLIDING = MODE == LAP_SLIDING;

// The first key that the token sees.
uint start_of_keys(uint token) {
    return SLIDING ? max(first_position() + token + 1, p.reach) - p.reach : 0;
}

// The splits share the keys that are in use, so they are even at any position.
Place find_place() {
    uint groups = p.heads / HEADS, head = WORKGROUP % groups * HEADS, rest = WORKGROUP / groups, split = rest % p.splits;
    uint span = (first_position() + p.tokens - start_of_keys(0) + p.splits - 1) / p.splits;
    uint first = start_of_keys(0) + split * span;
    return Place(head, head / p.heads_per_key, split, rest / p.splits, first, first + span);
}

// The first key of the split that the token sees.
uint start_of_keys(Place place, uint token) {
    return SLIDING ? max(place.first, start_of_keys(token)) : place.first;
}

// One past the last key of the split that the token sees.
uint end_of_keys(Place place, uint token) {
    return min(place.end, first_position() + token + 1);
}

uint key_at(Place place, uint key) {
    return at(p.keys, key, place.key_head);
}

uint value_at(Place place, uint key) {
    return key_at(place, key) - p.keys.offset + p.values_offset;
}

// Where a token's results go, and what they are multiplied by.
struct Target {
    uint start;
    float factor;
};

// One of the threads that share the token and head must be the `first`.
Target find_target(Place place, uint token, bool first, float highest, float sum) {
    if (p.splits == 1) return Target(at(p.y, token, place.head), 1 / sum);
    uint record = ((token * p.heads + place.head) * p.splits + place.split) * (HEAD_SIZE + LAP_RECORD_HEAD);
    if (first) {
        y[record] = highest;
        y[record + 1] = sum;
    }
    return Target(record + LAP_RECORD_HEAD, 1);
}

void store_four(Target target, uint column, vec4 weighted) {
    y4[(target.start + column) / 4] = weighted * target.factor;
}
