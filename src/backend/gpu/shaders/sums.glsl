// A workgroup reduction of `sums` and `squares`. After add_up(), the first QUADS / 2 threads can ask for the totals.
// With SUBGROUP it uses subgroup shuffles, for which the pipeline requires full subgroups. Otherwise it is a tree
// reduction in shared memory.
vec4 sums[QUADS];
float squares;

#ifdef SUBGROUP

shared float partial_sums[THREADS * QUADS], partial_squares[THREADS / 4];

// Leaves each of four lanes the sum of one component, in 3 shuffles where adding up all four in each would take 8.
float fold(vec4 own) {
    bvec2 upper = notEqual(gl_SubgroupInvocationID & uvec2(1, 2), uvec2(0));
    vec2 two = (upper.x ? own.yw : own.xz) + subgroupShuffleXor(upper.x ? own.xz : own.yw, 1);
    return (upper.y ? two.y : two.x) + subgroupShuffleXor(upper.y ? two.x : two.y, 2);
}

void add_up(bool with_squares) {
    // Some drivers run narrower subgroups than gl_SubgroupSize says.
    uint lanes = THREADS / gl_NumSubgroups, lane = gl_SubgroupInvocationID;
    [[unroll]] for (uint q = 0; q < QUADS; q++) {
        float own = fold(sums[q]);
        [[unroll]] for (uint apart = 4; apart < 128; apart *= 2)
            if (apart < lanes) own += subgroupShuffleXor(own, apart);
        if (lane < 4) partial_sums[(gl_SubgroupID * QUADS + q) * 4 + lane] = own;
    }
    if (with_squares) squares = subgroupAdd(squares);
    if (with_squares && lane == 0) partial_squares[gl_SubgroupID] = squares;
    barrier();
}

vec4 total_of(uint quad) {
    vec4 total = vec4(0);
    for (uint i = quad * 4; i < gl_NumSubgroups * QUADS * 4; i += QUADS * 4)
        total += vec4(partial_sums[i], partial_sums[i + 1], partial_sums[i + 2], partial_sums[i + 3]);
    return total;
}

float total_squares() {
    float total = 0;
    for (uint i = 0; i < gl_NumSubgroups; i++) total += partial_squares[i];
    return total;
}

#else

shared vec4 partial_sums[THREADS * QUADS];
shared float partial_squares[THREADS];

void add_up(bool with_squares) {
    for (uint apart = THREADS / 2;; apart /= 2) {
        if (THREAD >= apart && THREAD < max(2 * apart, 1)) {
            [[unroll]] for (uint q = 0; q < QUADS; q++) partial_sums[THREAD * QUADS + q] = sums[q];
            if (with_squares) partial_squares[THREAD] = squares;
        }
        barrier();
        if (apart == 0) break;
        if (THREAD < apart) {
            [[unroll]] for (uint q = 0; q < QUADS; q++) sums[q] += partial_sums[(THREAD + apart) * QUADS + q];
            if (with_squares) squares += partial_squares[THREAD + apart];
        }
    }
}

vec4 total_of(uint quad) {
    return partial_sums[quad];
}

float total_squares() {
    return partial_squares[0];
}

#endif
