// Shared by the attention kernels. Each keeps a running softmax: the highest score so far, and the sums of
// exp(score - highest) and of the values weighted by it. So no kernel stores the scores of a whole row.
//
// When the keys are cut into several splits, binding 0 is scratch memory with a record for each token, head and
// split: the weighted values, the highest score and the sum. attention_merge.comp joins those.
#define PARAMS lap_attention_params
#include "common.glsl"
#include "cached.glsl"
#include "position.glsl"

OUTPUT(0, float, y);

const float NO_SCORE = -1e30; // finite, so that the difference of two is no NaN

// Where a workgroup works: on one head and split, for one token or one block of them.
struct Place {
    uint head, key_head, split, block;
};

Place find_place() {
    uint head = GROUP % p.heads, rest = GROUP / p.heads;
    return Place(head, head / p.heads_per_key, rest % p.splits, rest / p.splits);
}

// One past the last key of the split that the token sees.
uint end_of_keys(Place place, uint token) {
    return min((place.split + 1) * p.span, first_position() + token + 1);
}

uint key_at(Place place, uint key) {
    return at(p.keys, key, place.key_head);
}

uint value_at(Place place, uint key) {
    return key_at(place, key) - p.keys.offset + p.values_offset;
}

void store_result(Place place, uint token, uint column, float weighted, float highest, float sum) {
    if (p.splits == 1) {
        y[at(p.y, token, place.head) + column] = weighted / sum;
        return;
    }
    uint record = ((token * p.heads + place.head) * p.splits + place.split) * (HEAD_SIZE + 2);
    y[record + column] = weighted;
    if (column == 0) {
        y[record + HEAD_SIZE] = highest;
        y[record + HEAD_SIZE + 1] = sum;
    }
}
