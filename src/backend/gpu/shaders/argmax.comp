#version 450
// A workgroup searches one part of a row. A long row takes two passes: the first leaves each part's best
// (value, index) as a candidate, and the second searches those.
#define PARAMS lap_argmax_params
#include "common.glsl"

OUTPUT(0, uint, y);
INPUT(1, uint, x);

struct Candidate {
    float value;
    uint index;
};

shared Candidate partial[THREADS];

// Every comparison with NaN is false, so a NaN never wins.
Candidate better(Candidate best, Candidate other) {
    if (other.value > best.value || (other.value == best.value && other.index < best.index)) return other;
    return best;
}

Candidate candidate(uint start, uint i) {
    if ((MODE & LAP_FROM_CANDIDATES) == 0) return Candidate(uintBitsToFloat(x[start + i]), i);
    return Candidate(uintBitsToFloat(x[start + i * 2]), x[start + i * 2 + 1]);
}

void main() {
    uint row = WORKGROUP / p.parts, first = WORKGROUP % p.parts * p.part_size, end = min(first + p.part_size, p.size);
    Candidate best = Candidate(uintBitsToFloat(0xff800000u), 0);
    for (uint i = first + THREAD; i < end; i += THREADS) best = better(best, candidate(at(p.x, row), i));
    partial[THREAD] = best;
    for (uint apart = THREADS / 2; apart > 0; apart /= 2) {
        barrier();
        if (THREAD < apart) partial[THREAD] = best = better(best, partial[THREAD + apart]);
    }
    if (THREAD != 0) return;
    if ((MODE & LAP_TO_CANDIDATES) == 0) {
        y[at(p.y, row)] = best.index;
    } else {
        y[WORKGROUP * 2] = floatBitsToUint(best.value);
        y[WORKGROUP * 2 + 1] = best.index;
    }
}
