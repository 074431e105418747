// The functions of a map. They follow C and PyTorch at infinities and NaN, and integers wrap around.
// Shaders include this file too, so it lists the functions through a macro.
#ifndef LAP_GRAPH_FUNCTION_H
#define LAP_GRAPH_FUNCTION_H

// X(NAME, name, inputs, types)
// clang-format off
#define LAP_FUNCTIONS(X) \
    X(COPY, "copy", 1, ANY) \
    X(NEG, "neg", 1, ANY) \
    X(ABS, "abs", 1, ANY) \
    X(SIGN, "sign", 1, ANY) /* 0 for NaN */ \
    X(TO_FLOAT, "to_float", 1, TO_FLOAT) \
    X(TO_INT, "to_int", 1, TO_INT) /* a float goes toward zero and saturates; 0 for NaN */ \
    X(ROUND_F16, "round_f16", 1, F32) /* these two give the nearest such number, as an f32 */ \
    X(ROUND_BF16, "round_bf16", 1, F32) \
    X(AFFINE, "affine", 1, F32) /* x * alpha + beta */ \
    X(CLAMP, "clamp", 1, F32) /* min(max(x, alpha), beta); NaN stays */ \
    X(FLOOR, "floor", 1, FLOAT) \
    X(CEIL, "ceil", 1, FLOAT) \
    X(TRUNC, "trunc", 1, FLOAT) \
    X(ROUND, "round", 1, FLOAT) /* ties to even */ \
    X(FAKE_QUANTIZE, "snap", 1, F32) /* round(x * alpha) * beta, where beta is a scale and alpha its inverse */ \
    X(RECIPROCAL, "reciprocal", 1, FLOAT) \
    X(SQRT, "sqrt", 1, FLOAT) \
    X(RSQRT, "rsqrt", 1, FLOAT) \
    X(EXP, "exp", 1, FLOAT) \
    X(EXPM1, "expm1", 1, FLOAT) \
    X(LOG, "log", 1, FLOAT) \
    X(LOG2, "log2", 1, FLOAT) /* exact for powers of 2 */ \
    X(LOG10, "log10", 1, FLOAT) \
    X(LOG1P, "log1p", 1, FLOAT) \
    X(SIN, "sin", 1, FLOAT) \
    X(COS, "cos", 1, FLOAT) \
    X(TAN, "tan", 1, FLOAT) \
    X(ASIN, "asin", 1, FLOAT) \
    X(ACOS, "acos", 1, FLOAT) \
    X(ATAN, "atan", 1, FLOAT) \
    X(SINH, "sinh", 1, FLOAT) \
    X(COSH, "cosh", 1, FLOAT) \
    X(TANH, "tanh", 1, FLOAT) \
    X(ASINH, "asinh", 1, FLOAT) \
    X(ACOSH, "acosh", 1, FLOAT) \
    X(ATANH, "atanh", 1, FLOAT) \
    X(ERF, "erf", 1, FLOAT) \
    X(SIGMOID, "sigmoid", 1, FLOAT) \
    X(SILU, "silu", 1, FLOAT) \
    X(GELU, "gelu", 1, FLOAT) \
    X(GELU_TANH, "gelu_tanh", 1, FLOAT) \
    X(HARDSWISH, "hardswish", 1, FLOAT) \
    X(ADD, "add", 2, ANY) \
    X(SUB, "sub", 2, ANY) \
    X(MUL, "mul", 2, ANY) \
    X(DIV, "div", 2, ANY) /* toward zero for integers. Here and below, an integer divided by 0 gives 0 */ \
    X(FLOOR_DIV, "floor_div", 2, ANY) \
    X(FMOD, "fmod", 2, ANY) /* has the dividend's sign */ \
    X(REMAINDER, "remainder", 2, ANY) /* has the divisor's sign */ \
    X(POW, "pow", 2, ANY) /* a negative integer exponent gives 0, but for the bases 1 and -1 */ \
    X(MAX, "max", 2, ANY) /* these two pass NaN on */ \
    X(MIN, "min", 2, ANY) \
    X(ATAN2, "atan2", 2, FLOAT) \
    X(AND, "and", 2, INT) \
    X(OR, "or", 2, INT) \
    X(XOR, "xor", 2, INT) \
    X(SHIFT_LEFT, "shift_left", 2, INT) /* a negative or too large count shifts every bit out */ \
    X(SHIFT_RIGHT, "shift_right", 2, INT) /* arithmetic */ \
    X(EQUAL, "equal", 2, TEST) \
    X(NOT_EQUAL, "not_equal", 2, TEST) \
    X(LESS, "less", 2, TEST) \
    X(LESS_EQUAL, "less_equal", 2, TEST) \
    X(WHERE, "where", 3, ANY) /* (i32 condition, a, b) */
// clang-format on

#ifndef GL_core_profile

typedef enum lap_function {
#define X(function, name, inputs, types) LAP_FN_##function,
    LAP_FUNCTIONS(X)
#undef X
        LAP_FN_COUNT,
} lap_function;

typedef enum lap_function_types {
    LAP_TYPES_ANY,      // f32, f64, i32 or i64, to the same
    LAP_TYPES_FLOAT,    // f32 or f64, to the same
    LAP_TYPES_F32,      // f32 to f32
    LAP_TYPES_INT,      // i32 or i64, to the same
    LAP_TYPES_TEST,     // any to i32 0 or 1
    LAP_TYPES_TO_FLOAT, // any to another that is f32 or f64
    LAP_TYPES_TO_INT,   // any to another that is i32 or i64
} lap_function_types;

typedef struct lap_function_info {
    const char *name;
    int inputs;
    lap_function_types types;
} lap_function_info;

extern const lap_function_info lap_functions[LAP_FN_COUNT];

#endif
#endif
