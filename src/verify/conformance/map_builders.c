// The graphs of the cases of maps.
#include <math.h>

#include "base/arith.h"
#include "verify/conformance/builders.h"

enum { SWEEP = 301 };

// clang-format off
#define MODERATE 0, -0.0F, INFINITY, -INFINITY, NAN, 1, -1, 2, -2, 3, -3, 0.5F, -0.5F, 1.5F, -1.5F, 2.5F, -2.5F, \
    0.1F, -0.3F, 0.49999997F, 0.999F, -0.999F, 1.001F, 6, -7, 10, -20, 50, 88, -88, 100, -100, 1000, -1000
#define TINY 1e-3F, -1e-3F, 3e-5F, -1e-7F, 1e-10F, -1e-10F, 1e-30F, -1e-30F
// Ties and limits of f16, bf16 and i32, and numbers whose squares overflow.
#define HUGE_ONES 257, 259, 2049, 2051, 65504, 65519, 65520, -65520, 8388607.5F, 8388609, 2147483520.0F, 0x1p31F, \
    -0x1p31F, 3e9F, -3e9F, 1e20F, -1e20F, 1e30F, -1e30F

static const float floats[] = {MODERATE, TINY, HUGE_ONES};
static const int32_t integers[] = {0, 1, -1, 2, -2, 3, -3, 5, -7, 12, 30, 31, 32, 33, -32, 255, 1000, -1000, 65536,
                                   16777217, -16777219, 123456789, INT32_MAX, INT32_MIN + 1, INT32_MIN};
// clang-format on

// No GPU reduces a huge angle, or takes the remainder of a huge quotient, exactly.
static size_t usable_floats(lap_function function) {
    switch (function) {
    case LAP_FN_FLOOR_DIV:
    case LAP_FN_FMOD:
    case LAP_FN_REMAINDER: return LAP_COUNT(((float[]){MODERATE}));
    case LAP_FN_SIN:
    case LAP_FN_COS:
    case LAP_FN_TAN: return LAP_COUNT(((float[]){MODERATE, TINY}));
    default: return LAP_COUNT(floats);
    }
}

// The functions that PyTorch itself computes from a difference keep no relative precision near 0.
static double least_result(lap_function function) {
    bool cancels = function == LAP_FN_AFFINE || function == LAP_FN_GELU || function == LAP_FN_GELU_TANH ||
                   function == LAP_FN_HARDSWISH;
    return cancels ? 0.1 : 1e-18;
}

static float wide(lap_fixture *fixture, size_t index) {
    return 8 * lap_uniform(fixture, index);
}

static float beyond_wide(lap_fixture *fixture, size_t index) {
    return 100 + wide(fixture, index);
}

static lap_value special_values(lap_graph *g, lap_function function, lap_type type) {
    lap_tensor tensor = {.type = type, .shape = LAP_SHAPE((int64_t)usable_floats(function)), .data = floats};
    if (type == LAP_I32) {
        tensor.shape = LAP_SHAPE(LAP_COUNT(integers));
        tensor.data = integers;
    }
    return lap_constant(g, &tensor);
}

static lap_value as_column(lap_graph *g, lap_value row) {
    return lap_reshape(g, row, LAP_SHAPE(row.shape.size[0], 1));
}

static lap_value unary(lap_graph *g, lap_function function, lap_value x) {
    if (function == LAP_FN_AFFINE) return lap_affine(g, x, -1.5F, 0.25F);
    if (function == LAP_FN_FAKE_QUANTIZE) return lap_fake_quantize(g, x, 1.5F);
    return function == LAP_FN_CLAMP ? lap_clamp(g, x, -0.5F, 6) : lap_unary(g, function, x);
}

// Every special value, or pair of them.
static void try_function(lap_fixture *fixture, lap_function function, lap_type type) {
    lap_graph *g = &fixture->graph;
    lap_value x = special_values(g, function, type);
    if (function == LAP_FN_WHERE) {
        lap_value condition = as_column(g, special_values(g, function, LAP_I32));
        lap_output(g, lap_where(g, condition, x, lap_fixture_view(fixture, type, x.shape, wide)));
    } else if (lap_functions[function].inputs == 2) {
        lap_output(g, lap_binary(g, function, as_column(g, x), x));
    } else {
        lap_output(g, unary(g, function, x));
        lap_output(g, unary(g, function, lap_fixture_view(fixture, type, LAP_SHAPE(SWEEP), wide)));
        if (type == LAP_F32)
            lap_output(g, unary(g, function, lap_fixture_input(fixture, LAP_SHAPE(SWEEP), lap_uniform)));
    }
}

void lap_build_function(lap_fixture *fixture, const lap_case *c) {
    lap_function_types types = lap_functions[c->function].types;
    fixture->least = least_result(c->function);
    if (types != LAP_TYPES_INT && types != LAP_TYPES_TO_FLOAT) try_function(fixture, c->function, LAP_F32);
    if (types != LAP_TYPES_FLOAT && types != LAP_TYPES_F32 && types != LAP_TYPES_TO_INT)
        try_function(fixture, c->function, LAP_I32);
}

// A view meets a dense value, a scalar, and values that lack its first or its last axis.
void lap_build_views(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    lap_shape rows = c->shape, columns = c->shape;
    rows.size[0] = columns.size[LAP_MAX(c->shape.rank - 1, 0)] = 1;
    lap_value x = lap_fixture_input(fixture, c->shape, wide),
              scalar = lap_fixture_input(fixture, (lap_shape){0}, wide);
    lap_value dense = lap_fixture_fill(fixture, lap_input(g, LAP_F32, c->shape), lap_uniform);
    lap_output(g, lap_copy(g, x));
    lap_output(g, lap_unary(g, LAP_FN_SIGMOID, x));
    lap_output(g, lap_binary(g, LAP_FN_SUB, dense, x));
    lap_output(g, lap_binary(g, LAP_FN_SUB, scalar, x));
    lap_output(g, lap_binary(g, LAP_FN_MUL, x, lap_fixture_input(fixture, columns, wide)));
    lap_output(g, lap_where(g, lap_fixture_view(fixture, LAP_I32, rows, wide), x, scalar));
    lap_value target = lap_fixture_input(fixture, c->shape, wide),
              filled = lap_fixture_view(fixture, LAP_I32, c->shape, wide);
    lap_copy_into(g, target, dense);
    lap_copy_into(g, filled, lap_fixture_view(fixture, LAP_I32, (lap_shape){0}, beyond_wide));
    lap_output(g, target);
    lap_output(g, filled);
}

// The state is read before and after its first row is overwritten.
void lap_build_initial_state(lap_fixture *fixture, const lap_case *c) {
    lap_graph *g = &fixture->graph;
    lap_value initial = lap_fixture_constant(fixture, LAP_F32, c->shape, 1);
    lap_value state = lap_state(g, 2 * fixture->index, LAP_RECURRENT, LAP_F32, c->shape),
              row = lap_slice(g, state, 0, 0, 1);
    if (!initial.storage || !state.storage) return;
    state.storage->constant = initial.storage->constant;
    lap_output(g, lap_copy(g, state));
    lap_copy_into(g, row, lap_fixture_input(fixture, row.shape, wide));
    lap_output(g, lap_copy(g, state));
}
