// A counter-based random number generator. Each number is a hash of its index and of a count of the draws so
// far, which is state, so that one graph gives new numbers on every run.
#include <math.h>

#include "import/core/importer.h"
#include "import/ops/aten/common.h"

// A logical shift: i32 shifts bring in the sign.
static lap_value top_bits(lap_call *call, lap_value x, int count) {
    return lap_with_number(call, LAP_FN_AND, lap_with_number(call, LAP_FN_SHIFT_RIGHT, x, 32 - count),
                           (1 << count) - 1);
}

static lap_value scrambled(lap_call *call, lap_value x) {
    for (int round = 0; round < 3; round++) {
        x = lap_binary(call->graph, LAP_FN_XOR, x, top_bits(call, x, 16));
        x = lap_with_number(call, LAP_FN_MUL, x, 0x45d9f3b);
    }
    return x;
}

// Multiples of 2^-bits in [0, 1).
static lap_value uniform(lap_call *call, lap_shape shape, int bits) {
    static const char owner;
    lap_graph *graph = call->graph;
    lap_stored_tensor zero = {.dtype = LAP_DTYPE_I32};
    lap_value draws = lap_state_value(call, (lap_state_key){.owner = &owner, .name = ""}, &zero, false).value;
    lap_value draw = lap_with_number(call, LAP_FN_ADD, draws, 1);
    lap_copy_into(graph, draws, draw);
    shape = lap_temporary(graph, LAP_F32, shape).shape; // checks the sizes
    lap_value places = scrambled(call, lap_range(call, (int64_t)lap_shape_elements(&shape)));
    lap_value hash =
        scrambled(call, lap_binary(graph, LAP_FN_ADD, places, scrambled(call, scrambled(call, draw))));
    lap_value fraction =
        lap_scaled(call, lap_convert(graph, top_bits(call, hash, bits), LAP_F32), ldexpf(1, -bits), 0);
    return lap_reshape(graph, fraction, shape);
}

// With no more bits than the dtype has, since rounding could give 1.
static void rand_uniform(lap_call *call) {
    int bits = call->dtypes[0] == LAP_DTYPE_BF16 ? 8 : call->dtypes[0] == LAP_DTYPE_F16 ? 11 : 24;
    lap_give(call, LAP_DTYPE_F32, uniform(call, lap_integers_arg(call, 0), bits));
}

// The Box-Muller transform.
static void rand_normal(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_shape shape = lap_integers_arg(call, 0);
    lap_value logarithm = lap_unary(graph, LAP_FN_LOG, lap_scaled(call, uniform(call, shape, 24), -1, 1));
    lap_value radius = lap_unary(graph, LAP_FN_SQRT, lap_scaled(call, logarithm, -2, 0));
    lap_value cosine = lap_unary(graph, LAP_FN_COS, lap_scaled(call, uniform(call, shape, 24), 6.2831853, 0));
    lap_give(call, LAP_DTYPE_F32, lap_binary(graph, LAP_FN_MUL, radius, cosine));
}

// (x, probability, training?) -> (result, which elements were kept)
static void dropout(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_floats_arg(call, 0);
    lap_value kept = lap_expand(graph, lap_number(call, LAP_I32, 1), x.shape);
    double chance = 1 - lap_real_arg(call, 1, 0);
    lap_expect(call, chance >= 0 && chance <= 1, "a probability from 0 to 1");
    if (lap_integer_arg(call, 2, true) && chance < 1) {
        kept = lap_with_number(call, LAP_FN_LESS, uniform(call, x.shape, 24), chance);
        x = lap_binary(graph, LAP_FN_MUL, x,
                       lap_scaled(call, lap_convert(graph, kept, x.type), chance > 0 ? 1 / chance : 0, 0));
    }
    lap_give_computed(call, x);
    lap_give(call, LAP_DTYPE_BOOL, kept);
}

const lap_operator lap_random_operators[] = {
    {"aten::native_dropout", dropout, 0},
    {"aten::rand", rand_uniform, 0},
    {"aten::randn", rand_normal, 0},
    {0},
};
