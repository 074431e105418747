// Vectorized elementwise functions: those that models spend time in.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_MAP_H
#define LAP_BACKEND_CPU_MICROKERNELS_MAP_H

#include "backend/cpu/microkernels/functions.h"

INLINE floats truth(ints mask) {
    return (floats)(mask & 1);
}

INLINE floats saturated(floats x) {
    ints whole = __builtin_convertvector(zero_where(is_nan(x), clamp(x, -0x1p31F, 0x1.fffffep30F)), ints);
    return (floats)(whole | ((x >= 0x1p31F) & INT32_MAX));
}

// X(function, type of the last input, inputs, result). The inputs are a, b and c, or as words, i and j.
// clang-format off
#define VECTOR_FUNCTIONS(X) \
    X(NEG, F32, 1, -a) \
    X(ABS, F32, 1, magnitude(a)) \
    X(TO_INT, F32, 1, saturated(a)) \
    X(AFFINE, F32, 1, a * alpha + beta) \
    X(CLAMP, F32, 1, clamp(a, alpha, beta)) \
    X(ROUND, F32, 1, nearest_whole(a)) \
    X(FAKE_QUANTIZE, F32, 1, nearest_whole(a * alpha) * beta) \
    X(RECIPROCAL, F32, 1, 1 / a) \
    X(SQRT, F32, 1, square_root(a)) \
    X(RSQRT, F32, 1, 1 / square_root(a)) \
    X(EXP, F32, 1, exponential(a)) \
    X(TANH, F32, 1, hyperbolic_tangent(a)) \
    X(ERF, F32, 1, error_function(a)) \
    X(SIGMOID, F32, 1, times_sigmoid(splat(1), a)) \
    X(SILU, F32, 1, times_sigmoid(a, a)) \
    X(GELU, F32, 1, gelu(a)) \
    X(GELU_TANH, F32, 1, gelu_tanh(a)) \
    X(HARDSWISH, F32, 1, a * (clamp(a + 3, 0, 6) * (1.0F / 6))) \
    X(ADD, F32, 2, a + b) \
    X(SUB, F32, 2, a - b) \
    X(MUL, F32, 2, a * b) \
    X(DIV, F32, 2, a / b) \
    X(MAX, F32, 2, maximum(a, b)) \
    X(MIN, F32, 2, minimum(a, b)) \
    X(EQUAL, F32, 2, truth(a == b)) \
    X(NOT_EQUAL, F32, 2, truth(a != b)) \
    X(LESS, F32, 2, truth(a < b)) \
    X(LESS_EQUAL, F32, 2, truth(a <= b)) \
    X(WHERE, F32, 3, choose(i == 0, c, b)) \
    X(TO_FLOAT, I32, 1, to_floats((ints)i)) \
    X(ADD, I32, 2, i + j) \
    X(SUB, I32, 2, i - j) \
    X(MUL, I32, 2, i * j) \
    X(AND, I32, 2, i & j) \
    X(OR, I32, 2, i | j) \
    X(XOR, I32, 2, i ^ j) \
    X(EQUAL, I32, 2, truth(i == j)) \
    X(NOT_EQUAL, I32, 2, truth(i != j)) \
    X(LESS, I32, 2, truth((ints)i < (ints)j)) \
    X(LESS_EQUAL, I32, 2, truth((ints)i <= (ints)j)) \
    X(WHERE, I32, 3, choose(i == 0, c, b))
// clang-format on

#define FUNCTION_KEY(function, type) (2 * (function) + ((type) == LAP_I32))

static int key_of(const lap_node *node) {
    return FUNCTION_KEY(node->function, node->inputs[node->input_count - 1].type);
}

typedef floats formula(floats a, floats b, floats c, float alpha, float beta);

// An input that is broadcast along a row is read from a vector of its own. `moves` keeps its pointer there.
INLINE void map_rows(formula *apply, int inputs, const lap_node *node, const lap_plane *planes, size_t rows,
                     size_t columns) {
    const float alpha = node->alpha, beta = node->beta;
    const size_t whole = columns / LANES * LANES;
    for (size_t row = 0; row < rows; row++) {
        lap_element *y = (lap_element *)planes[0].data + (int64_t)row * planes[0].down;
        const lap_element *x[3];
        size_t moves[3];
        words same[3];
        floats v[3] = {0};
        UNROLLED for (int k = 0; k < inputs; k++) {
            x[k] = (const lap_element *)planes[k + 1].data + (int64_t)row * planes[k + 1].down;
            moves[k] = planes[k + 1].across ? SIZE_MAX : 0;
            same[k] = (words){0} + x[k]->bits;
            if (!moves[k]) x[k] = (const lap_element *)&same[k];
        }
        for (size_t at = 0; at < whole; at += LANES) {
            UNROLLED for (int k = 0; k < inputs; k++) v[k] = load_floats(x[k] + (at & moves[k]));
            store_floats(y + at, apply(v[0], v[1], v[2], alpha, beta));
        }
        if (whole == columns) continue;
        UNROLLED for (int k = 0; k < inputs; k++) v[k] =
            load_part(x[k] + (whole & moves[k]), columns % LANES);
        store_part(y + whole, apply(v[0], v[1], v[2], alpha, beta), columns % LANES);
    }
}

typedef void map_loop(const lap_node *node, const lap_plane *planes, size_t rows, size_t columns);

#define X(function, type, inputs, result)                                                           \
    static inline floats function##_##type(floats a, floats b, floats c, float alpha, float beta) { \
        words i = (words)a, j = (words)b;                                                           \
        (void)c, (void)i, (void)j, (void)alpha, (void)beta;                                         \
        return (floats)(result);                                                                    \
    }                                                                                               \
    static void map_##function##_##type(const lap_node *node, const lap_plane *planes, size_t rows, \
                                        size_t columns) {                                           \
        map_rows(function##_##type, inputs, node, planes, rows, columns);                           \
    }
VECTOR_FUNCTIONS(X)
#undef X

static map_loop *const map_loops[2 * LAP_FN_COUNT] = {
#define X(function, type, inputs, result) \
    [FUNCTION_KEY(LAP_FN_##function, LAP_##type)] = map_##function##_##type,
    VECTOR_FUNCTIONS(X)
#undef X
};

static bool maps(const lap_node *node) {
    return map_loops[key_of(node)];
}

static void map(const lap_node *node, const lap_plane *planes, size_t rows, size_t columns) {
    map_loops[key_of(node)](node, planes, rows, columns);
}

#endif
