#version 450
// Joins the records that attention.glsl describes. A thread computes one column of one token and head.
#define PARAMS lap_attention_params
#include "common.glsl"

OUTPUT(0, float, y);
INPUT(1, float, records);

const uint RECORD = HEAD_SIZE + 2;

void main() {
    uint index = GROUP * THREADS + THREAD, column = index % HEAD_SIZE, row = index / HEAD_SIZE;
    if (row >= p.tokens * p.heads) return;
    uint first = row * p.splits * RECORD, end = first + p.splits * RECORD;
    float highest = records[first + HEAD_SIZE];
    for (uint record = first; record < end; record += RECORD) highest = max(highest, records[record + HEAD_SIZE]);
    vec2 totals = vec2(0);
    for (uint record = first; record < end; record += RECORD)
        totals += vec2(records[record + column], records[record + HEAD_SIZE + 1]) *
                  exp(records[record + HEAD_SIZE] - highest);
    y[at(p.y, row / p.heads, row % p.heads) + column] = totals.x / totals.y;
}
