#version 450
// The reduction of split-K attention: joins the records that attention.glsl describes. A thread computes one column of
// one token and head.
#define PARAMS lap_attention_params
#include "common.glsl"

layout(constant_id = LAP_AHEAD) const uint AHEAD = 1; // records whose loads are in flight

OUTPUT(0, float, y);
INPUT(1, float, records);

const uint RECORD = HEAD_SIZE + LAP_RECORD_HEAD;

void main() {
    uint index = WORKGROUP * THREADS + THREAD, column = index % HEAD_SIZE, row = index / HEAD_SIZE;
    if (row >= p.tokens * p.heads) return;
    float highest = MODE == LAP_BIASED ? -3.40282347e38 : -1e30;
    vec2 totals = vec2(0);
    for (uint first = 0; first < p.splits; first += AHEAD)
        [[unroll]] for (uint i = 0; i < AHEAD; i++) {
            uint record = (row * p.splits + min(first + i, p.splits - 1)) * RECORD;
            float own = records[record], raised = max(highest, own);
            vec2 more = vec2(records[record + LAP_RECORD_HEAD + column], records[record + 1]);
            totals = totals * exp(highest - raised) + more * (first + i < p.splits ? exp(own - raised) : 0.0);
            highest = raised;
        }
    y[at(p.y, row / p.heads, row % p.heads) + column] = MODE == LAP_BIASED && totals.y == 0 ? 0.0 : totals.x / totals.y;
}
