// The main loop of the f16 GEMMs, software-pipelined. A workgroup takes ROWS rows by TOKENS tokens. One step is STEP
// columns of those, a tile along K. Each thread loads its share of a step into registers AHEAD steps early, and later
// dequantizes that into shared memory, which is double-buffered if BUFFERS is 2. halves.comp has converted the
// activations.
#include "epilogue.glsl"

layout(constant_id = LAP_STEP) const uint STEP = 32;
layout(constant_id = LAP_AHEAD) const uint AHEAD = 1;
layout(constant_id = LAP_BUFFERS) const uint BUFFERS = 1;

const uint STEP_TILES = STEP / 8, STEPS = (TILES + STEP_TILES - 1) / STEP_TILES;
const uint SHARED_TILES = 2 * PAIRS * STEP_TILES, OWN_TILES = (SHARED_TILES + THREADS - 1) / THREADS;
const uint OWN_INPUTS = TOKENS * STEP_TILES / THREADS;

INPUT(1, uvec4, x);
INPUT(1, float, factors);

// The shader defines these. `t` counts tiles within the step.
void stage_tile(uint buffer_index, uint pair, uint side, uint t, Tile tile);
void stage_inputs(uint buffer_index, uint token, uint t, uvec4 halves);
void multiply_step(uint buffer_index);

uint first_token, first_pair;
Tile held_tiles[AHEAD * OWN_TILES];
uvec4 held_inputs[AHEAD * OWN_INPUTS];

// Eight weights of a row as f16, in the order of the activations.
uvec4 row_halves(Tile tile, uint row, float scale, float offset) {
    uvec4 halves;
    [[unroll]] for (uint side = 0; side < 2; side++) {
        vec4 four = unscaled(tile, row, side);
        uvec2 codes = biased_codes(tile, row, side);
        f16vec4 scaled = f16vec4(unpackFloat2x16(codes.x), unpackFloat2x16(codes.y)) - float16_t(float(BIAS));
        scaled = HAS_OFFSET ? fma(scaled, f16vec4(scale), f16vec4(offset)) : scaled * float16_t(scale);
        if (!QUANTIZED) scaled = f16vec4(four.xzyw);
        halves[side * 2] = packFloat2x16(scaled.xy);
        halves[side * 2 + 1] = packFloat2x16(scaled.zw);
    }
    return halves;
}

// The thread's item `i` of a step: a tile's place in the step, its line, and for weights its side. The side changes
// slowest, so that neighbouring threads read the same matrix.
uvec3 item(uint i, uint lines) {
    uint index = i * THREADS + THREAD;
    return uvec3(index % STEP_TILES, index / STEP_TILES % lines, index / (STEP_TILES * lines));
}

bool has_tile(uint i) {
    return SHARED_TILES % THREADS == 0 || i * THREADS + THREAD < SHARED_TILES;
}

void fetch_step(uint slot, uint step) {
    [[unroll]] for (uint i = 0; i < OWN_TILES; i++) {
        uvec3 place = item(i, PAIRS);
        uint t = min(step * STEP_TILES + place.x, TILES - 1);
        if (has_tile(i)) held_tiles[slot * OWN_TILES + i] = fetch_side(first_pair + place.y, place.z, t);
    }
    [[unroll]] for (uint i = 0; i < OWN_INPUTS; i++) {
        uvec3 place = item(i, TOKENS);
        uint t = min(step * STEP_TILES + place.x, TILES - 1);
        held_inputs[slot * OWN_INPUTS + i] = x[min(first_token + place.y, p.tokens - 1) * TILES + t];
    }
}

void stage_step(uint slot, uint step) {
    [[unroll]] for (uint i = 0; i < OWN_TILES; i++) {
        uvec3 place = item(i, PAIRS);
        if (has_tile(i)) stage_tile(step % BUFFERS, place.y, place.z, place.x, held_tiles[slot * OWN_TILES + i]);
    }
    [[unroll]] for (uint i = 0; i < OWN_INPUTS; i++) {
        uvec3 place = item(i, TOKENS);
        bool inside = TILES % (STEP_TILES * AHEAD) == 0 || step * STEP_TILES + place.x < TILES;
        stage_inputs(step % BUFFERS, place.y, place.x, inside ? held_inputs[slot * OWN_INPUTS + i] : uvec4(0));
    }
}

void multiply() {
    uint token_groups = (p.tokens + TOKENS - 1) / TOKENS;
    first_token = WORKGROUP % token_groups * TOKENS;
    first_pair = WORKGROUP / token_groups * PAIRS;
    [[unroll]] for (uint slot = 0; slot < (FEW_REGISTERS ? 0 : AHEAD); slot++) fetch_step(slot, slot);
    [[dont_unroll]] for (uint first = 0; first < STEPS; first += AHEAD)
        [[unroll]] for (uint slot = 0; slot < AHEAD; slot++) {
            if (FEW_REGISTERS) fetch_step(slot, first + slot);
            stage_step(slot, first + slot);
            if (!FEW_REGISTERS) fetch_step(slot, first + slot + AHEAD);
            barrier();
            multiply_step((first + slot) % BUFFERS);
            if (BUFFERS == 1) barrier();
        }
}

// Runs the epilogue. Takes a token and a pair of quads within the workgroup's block, and what each quad's sums must
// still be multiplied by.
void finish_pair(uint token, uint pair, vec4 a, vec4 b, vec2 unscale) {
    token += first_token;
    pair += first_pair;
    if (token >= p.tokens) return;
    vec2 factor = factors[p.tokens * TILES * 4 + token] * unscale;
    finish(token, pair, a * factor.x, b * factor.y, fetch_others(token, pair));
}
