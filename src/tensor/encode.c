// One quantizer for every block type. A block is groups of weights, each rounded to a grid of its own. We
// find each group's best grid as if any could be stored, choose the block's f16 scale and offset to span
// those, and then give each group the best of the storable grids near its own.
#include <math.h>

#include "base/arith.h"
#include "tensor/block.h"
#include "tensor/half.h"

enum {
    LANES = 4, // separate sums, so that a loop can be vectorised without reordering them
    SLOT = 16, // weights for each sub-scale of a lap_block
    MAX_GROUPS = LAP_BLOCK_MAX / SLOT,
};

typedef struct range {
    float low, high;
} range;

typedef struct quantizer {
    size_t group;  // weights that share a grid
    range levels;  // a code less the type's zero
    range factors; // a sub-scale or sub-offset
    bool has_base;
} quantizer;

// Q8_0 leaves out level -128, which integer kernels that move signs between their operands cannot negate.
static const quantizer quantizers[LAP_TYPE_COUNT] = {
    [LAP_Q4_0] = {32, {-8, 7}, {1, 1}, false},        [LAP_Q5_0] = {32, {-16, 15}, {1, 1}, false},
    [LAP_Q8_0] = {32, {-127, 127}, {1, 1}, false},    [LAP_Q4_K] = {32, {0, 15}, {0, 63}, true},
    [LAP_Q6_K] = {16, {-32, 31}, {-127, 127}, false},
};

// The values step * level + base.
typedef struct grid {
    float step, base;
} grid;

// Sums over a group that has been rounded to a grid, where `miss` is a weight less its rounded value.
typedef struct rounding {
    float error; // of miss * miss
    float miss, miss_level, level, level_level;
} rounding;

static inline float clamp(float value, range limits) {
    value = value > limits.low ? value : limits.low;
    return value < limits.high ? value : limits.high;
}

// Floats from 2^23 to 2^24 are whole numbers, so the addition rounds; unlike rintf, it vectorises everywhere.
static inline float nearest(float value, range limits) {
    const float shifted = value + 0x1.8p23F;
    return clamp(shifted - 0x1.8p23F, limits);
}

// A step this small is zero as an f16, and dividing by it could overflow.
static float inverse(float step) {
    return fabsf(step) > 1e-20F ? 1 / step : 0;
}

static float total(const float lanes[LANES]) {
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

static rounding round_to(const quantizer *q, const float *x, grid to) {
    float error[LANES] = {0}, miss[LANES] = {0}, miss_level[LANES] = {0};
    float level[LANES] = {0}, level_level[LANES] = {0};
    const float per_step = inverse(to.step);
    const range levels = q->levels;
    for (size_t i = 0; i < q->group; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++) {
            const float above_base = x[i + lane] - to.base;
            const float l = nearest(above_base * per_step, levels), m = above_base - l * to.step;
            error[lane] += m * m;
            miss[lane] += m;
            miss_level[lane] += m * l;
            level[lane] += l;
            level_level[lane] += l * l;
        }
    return (rounding){total(error), total(miss), total(miss_level), total(level), total(level_level)};
}

// Moves the grid by least squares, with each weight kept at its level, and returns the error that is left.
static float refit(const quantizer *q, const float *x, grid *g) {
    const rounding r = round_to(q, x, *g);
    const float count = (float)q->group, spread = count * r.level_level - r.level * r.level;
    float to_base = 0;
    if (q->has_base && spread > 0) {
        to_base = (r.level_level * r.miss - r.level * r.miss_level) / spread;
        to_base = LAP_MIN(to_base, -g->base); // a base is never positive
    }
    const float pull = r.miss_level - to_base * r.level;
    float step = g->step + pull * inverse(r.level_level);
    // Without sub-scales the step is stored as it is, so its rounding can count already.
    if (q->factors.high == 1) step = lap_f16_to_float(lap_f16_from_float(step));
    const float to_step = step - g->step;
    *g = (grid){step, g->base + to_base};
    return r.error - to_step * (2 * pull - to_step * r.level_level) -
           to_base * (2 * r.miss - to_base * count);
}

// The grid that puts the group's extremes `inset` levels inside its ends. A negative inset clips them.
static grid spanning(const quantizer *q, range extremes, range inset) {
    if (!q->has_base) {
        // The levels reach further below zero than above, so the largest weight of either sign goes there.
        const float largest = extremes.high > -extremes.low ? extremes.high : extremes.low;
        return (grid){largest / (q->levels.low + inset.low), 0};
    }
    const float step = (extremes.high - extremes.low) / (q->levels.high - inset.low - inset.high);
    return (grid){step, LAP_MIN(extremes.low - inset.low * step, 0)};
}

// The error has many local minima, so the fit starts from several grids. The first is plain rounding.
static grid best_grid(const quantizer *q, const float *x) {
    static const range insets[] = {{0, 0},    {-0.25F, -0.25F}, {0.25F, -0.5F}, {-0.5F, 0.25F},
                                   {0.5F, 0}, {-0.75F, -0.5F},  {0.75F, 0.5F},  {1, -0.25F}};
    range extremes = {0, x[0]};
    for (size_t i = 0; i < q->group; i++)
        extremes = (range){LAP_MIN(extremes.low, x[i]), LAP_MAX(extremes.high, x[i])};
    grid best = {0};
    float least = INFINITY;
    for (size_t i = 0; i < LAP_COUNT(insets); i++) {
        grid g = spanning(q, extremes, insets[i]);
        const float error = refit(q, x, &g);
        if (error >= least) continue;
        least = error;
        best = g;
    }
    return best;
}

// The whole numbers on either side of `value / unit`.
static range factors_near(const quantizer *q, float value, float unit) {
    const float below = nearest(value * inverse(unit) - 0.5F, q->factors);
    return (range){below, clamp(below + 1, q->factors)};
}

// Stores the group that begins at element `first`, given the block's scale and offset.
static void store_group(lap_type type, const float *x, grid wanted, size_t first, lap_block *restrict block) {
    const quantizer *q = &quantizers[type];
    const float scale = lap_f16_to_float(block->scale), offset = lap_f16_to_float(block->offset);
    const range steps = factors_near(q, wanted.step, scale);
    const range bases = q->has_base ? factors_near(q, wanted.base, offset) : (range){0, 0};
    grid best = {0};
    float least = INFINITY;
    for (int s = (int)steps.low; s <= (int)steps.high; s++)
        for (int b = (int)bases.low; b <= (int)bases.high; b++) {
            const grid g = {scale * (float)s, offset * (float)b};
            const float error = round_to(q, x, g).error;
            if (error >= least) continue;
            least = error;
            best = g;
            memset(block->sub_scale + first / SLOT, s, q->group / SLOT);
            memset(block->sub_offset + first / SLOT, b, q->group / SLOT);
        }
    const float per_step = inverse(best.step), zero = lap_block_formats[type].zero;
    const range levels = q->levels;
    for (size_t slot = 0; slot < q->group; slot += SLOT)
        for (size_t i = 0; i < SLOT; i++)
            block->code[first + slot + i] =
                (uint8_t)(nearest((x[slot + i] - best.base) * per_step, levels) + zero);
}

static void encode_block(lap_type type, const float *source, uint8_t *target) {
    const quantizer *q = &quantizers[type];
    const size_t elements = lap_types[type].block_elements, groups = elements / q->group;
    float x[LAP_BLOCK_MAX] = {0};
    for (size_t i = 0; i < elements; i++)
        x[i] = isnan(source[i]) ? 0 : clamp(source[i], (range){-LAP_F16_MAX, LAP_F16_MAX});

    grid wanted[MAX_GROUPS], widest = {0};
    for (size_t g = 0; g < groups; g++) {
        wanted[g] = best_grid(q, x + g * q->group);
        if (fabsf(wanted[g].step) > fabsf(widest.step)) widest.step = wanted[g].step;
        widest.base = LAP_MIN(widest.base, wanted[g].base);
    }
    lap_block block;
    block.scale = lap_f16_from_float(widest.step / q->factors.high);
    block.offset = lap_f16_from_float(widest.base / q->factors.high);
    for (size_t g = 0; g < groups; g++) store_group(type, x + g * q->group, wanted[g], g * q->group, &block);
    lap_block_pack(type, &block, target);
}

// Rounds to nearest, ties to even.
static uint16_t bf16_from_float(float value) {
    const uint32_t bits = lap_float_bits(value);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

void lap_type_encode(lap_type type, const float *source, void *target, size_t elements) {
    const lap_type_info *info = &lap_types[type];
    uint8_t *bytes = target;
    if (lap_type_is_quantized(type)) {
        for (size_t i = 0; i < elements; i += info->block_elements, bytes += info->block_bytes)
            encode_block(type, source + i, bytes);
    } else if (type == LAP_F32) {
        memcpy(target, source, elements * sizeof *source);
    } else {
        for (size_t i = 0; i < elements; i++) {
            const uint16_t half =
                type == LAP_F16 ? lap_f16_from_float(source[i]) : bf16_from_float(source[i]);
            memcpy(bytes + i * sizeof half, &half, sizeof half);
        }
    }
}
