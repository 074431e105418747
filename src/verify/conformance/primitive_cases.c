// The cases of the primitives.
#include <math.h>

#include "verify/conformance/cases.h"

// clang-format off
#define CASE(builder, flags_, ...) {.build = lap_build_##builder, .name = #builder, .flags = (flags_), __VA_ARGS__}
#define FUNCTION(function_, name_, inputs, types) \
    {.build = lap_build_function, .name = "function " name_, .function = LAP_FN_##function_, .flags = SPECIAL},
#define WHOLE(builder, flags_, ...) CASE(builder, flags_, .shape = SHAPE(__VA_ARGS__))
#define LINES(builder, flags_, axis_, ...) CASE(builder, flags_, .axis = (axis_), .shape = SHAPE(__VA_ARGS__))
#define FLOAT_LINES(...) \
    LINES(reduce, __VA_ARGS__), LINES(scan, __VA_ARGS__), LINES(softmax, __VA_ARGS__), LINES(argsort, __VA_ARGS__)
#define INTEGER_LINES(...) LINES(reduce, __VA_ARGS__), LINES(scan, __VA_ARGS__), LINES(argsort, __VA_ARGS__)
#define INDEXED(builder, n_, flags_, axis_, ...) CASE(builder, flags_, .n = (n_), .axis = (axis_), .shape = SHAPE(__VA_ARGS__))
#define INDICES(...) INDEXED(gather, __VA_ARGS__), INDEXED(scatter, __VA_ARGS__)
#define MATMUL(n_, flags_, ...) CASE(matmul, flags_, .n = (n_), .shape = SHAPE(__VA_ARGS__))

#define CLAMPED false, 0, 1.5F
#define BACKWARD true, -INFINITY, INFINITY
#define CONVOLUTION(name_, n_, groups_, window_, kind, extra_, flags_, ...)                                 \
    {.build = lap_build_convolution, .name = "convolution " name_, .n = (n_), .extra = (extra_), .flags = (flags_), \
     .convolution = {window_, groups_, kind}, .shape = SHAPE(__VA_ARGS__)}
#define EPILOGUES(n_, groups_, window_, ...)                                                \
    {.build = lap_build_convolution_epilogues, .name = "convolution endings", .n = (n_), \
     .convolution = {window_, groups_, PLAIN}, .shape = SHAPE(__VA_ARGS__)}
#define EXPANSION(n_, window_, extra_, ...)                                                  \
    {.build = lap_build_expansion, .name = "convolution expanded", .n = (n_), .extra = (extra_), \
     .convolution = {window_, n_, CLAMPED}, .shape = SHAPE(__VA_ARGS__)}
#define POOL(name_, window_, extra_, flags_, ...)                                          \
    {.build = lap_build_pool, .name = "pool " name_, .extra = (extra_), .flags = (flags_), \
     .convolution = {.window = window_}, .shape = SHAPE(__VA_ARGS__)}

static const lap_case cases[] = {
    LAP_FUNCTIONS(FUNCTION)

    // builder, flags, shape
    CASE(views, 0, .shape = {0}),
    WHOLE(views, 0, 4, 64),
    WHOLE(views, UNALIGNED, 3, 5, 127),
    WHOLE(views, STEPPED, 7, 33),
    WHOLE(views, PERMUTED, 2, 37, 19),
    WHOLE(views, PERMUTED | STEPPED | UNALIGNED, 2, 3, 4, 2, 3, 5),
    WHOLE(views, VIEW, 3, 1, 2, 1, 5, 8),
    WHOLE(views, PERMUTED, 70, 3, 83),
    WHOLE(views, PERMUTED | VIEW, 900, 3),
    WHOLE(views, PERMUTED | VIEW, 3, 900),
    WHOLE(views, STEPPED, 2, 2100),
    WHOLE(views, 0, 70001),
    WHOLE(initial_state, 0, 5, 13),

    // [builder,] flags, axis, shape
    FLOAT_LINES(0, 1, 3, 1),
    FLOAT_LINES(UNALIGNED, 1, 5, 127),
    FLOAT_LINES(0, 1, 2, 5000),
    FLOAT_LINES(VIEW, 0, 5000, 3),
    FLOAT_LINES(TIES, 1, 3, 127, 21),
    FLOAT_LINES(PERMUTED | STEPPED, 2, 2, 3, 9, 2, 3, 2),
    FLOAT_LINES(TIES | SPECIAL, 1, 200, 3),
    FLOAT_LINES(TIES | SPECIAL, 1, 20, 300),
    FLOAT_LINES(SPECIAL, 0, 40, 19),
    INTEGER_LINES(INTEGERS, 1, 3, 1000),
    INTEGER_LINES(INTEGERS | TIES | STEPPED, 0, 127, 5),
    LINES(reduce, 0, 1, 3, 0, 2),
    LINES(reduce, INTEGERS, 1, 3, 0),
    LINES(reduce, 0, 1, 66000, 2),
    LINES(reduce, 0, 0, 9001),
    LINES(reduce, SPECIAL, 1, 2, 300, 139),
    LINES(reduce, INTEGERS | VIEW, 0, 9, 139),
    LINES(softmax, LARGE, 1, 9, 64),
    LINES(argsort, TIES, 0, 256),

    // indices in a line, flags, axis, shape
    INDICES(4, 0, 1, 3, 1),
    INDICES(127, UNALIGNED, 1, 5, 40),
    INDICES(5000, 0, 0, 300),
    INDICES(9, BROADCAST, 0, 5000, 12),
    INDICES(20, INTEGERS | BROADCAST, 1, 3, 11, 7),
    INDICES(4, PERMUTED | STEPPED, 3, 2, 3, 2, 5, 3, 2),

    // n, flags, shape of the first matrix
    MATMUL(1, 0, 1, 1),
    MATMUL(5, 0, 3, 0),
    MATMUL(1, 0, 70, 300),
    MATMUL(130, TRANSPOSED, 1, 257),
    MATMUL(64, VIEW, 64, 64),
    MATMUL(63, UNALIGNED, 65, 31),
    MATMUL(65, TRANSPOSED, 127, 33),
    MATMUL(17, PERMUTED, 129, 15),
    MATMUL(33, 0, 7, 2100),
    MATMUL(296, 0, 100, 20),
    MATMUL(137, TRANSPOSED, 2, 10, 513),
    MATMUL(48, BROADCAST | VIEW, 3, 4, 256),
    MATMUL(16, TRANSPOSED | VIEW, 3, 17, 16),
    MATMUL(15, BROADCAST, 3, 2, 5, 9),
    MATMUL(7, PERMUTED | STEPPED | TRANSPOSED, 2, 3, 2, 2, 6, 5),

    // name, filters, groups, window (size, stride, padding, dilation), kind, extra padding, flags, shape
    CONVOLUTION("of one element", 1, 1, SQUARE(1, 1, 0, 1), PLAIN, 0, 0, 1, 1, 1, 1, 1),
    CONVOLUTION("1x1", 64, 1, SQUARE(1, 1, 0, 1), CLAMPED, 0, 0, 1, 32, 1, 8, 8),
    CONVOLUTION("1x1", 67, 1, SQUARE(1, 1, 0, 1), PLAIN, 0, UNALIGNED, 2, 19, 1, 7, 5),
    CONVOLUTION("1x1", 24, 1, SQUARE(1, 1, 0, 1), CLAMPED, 0, 0, 1, 1100, 1, 1, 3),
    CONVOLUTION("1x1", 8, 1, SQUARE(1, 1, 0, 1), PLAIN, 0, 0, 1, 4, 1, 41, 37),
    CONVOLUTION("1x1 strided", 20, 1, SQUARE(1, 2, 0, 1), PLAIN, 0, VIEW, 1, 12, 1, 9, 10),
    CONVOLUTION("1x1 padded", 5, 1, SQUARE(1, 1, 2, 1), PLAIN, 0, 0, 1, 3, 1, 3, 4),
    CONVOLUTION("3x3", 33, 1, SQUARE(3, 1, 1, 1), CLAMPED, 0, 0, 2, 16, 1, 9, 7),
    CONVOLUTION("3x3", 17, 1, SQUARE(3, 1, 1, 1), CLAMPED, 0, 0, 1, 130, 1, 4, 3),
    CONVOLUTION("3x3", 9, 1, SQUARE(3, 1, 1, 1), PLAIN, 0, SPECIAL, 1, 2, 1, 5, 12),
    CONVOLUTION("3x3 in small tiles", 70, 1, SQUARE(3, 1, 1, 1), CLAMPED, 0, UNALIGNED, 1, 19, 1, 9, 11),
    CONVOLUTION("3x3 in large tiles", 17, 1, SQUARE(3, 1, 0, 1), PLAIN, 1, 0, 2, 32, 1, 15, 19),
    CONVOLUTION("3x3 dilated past the input", 8, 1, SQUARE(3, 1, 50, 50), PLAIN, 0, 0, 1, 4, 1, 3, 5),
    CONVOLUTION("3x3 asymmetric", 32, 1, SQUARE(3, 2, 0, 1), CLAMPED, 1, 0, 1, 3, 1, 16, 18),
    CONVOLUTION("3x3 dilated", 7, 1, SQUARE(3, 1, 2, 3), PLAIN, 0, STEPPED, 1, 5, 1, 9, 11),
    CONVOLUTION("7x7 strided", 16, 1, SQUARE(7, 2, 3, 1), PLAIN, 0, 0, 1, 3, 1, 13, 17),
    CONVOLUTION("of patches", 12, 1, SQUARE(4, 4, 0, 1), PLAIN, 0, 0, 2, 3, 1, 8, 12),
    CONVOLUTION("depthwise 3x3", 32, 32, SQUARE(3, 1, 1, 1), CLAMPED, 0, 0, 1, 32, 1, 9, 14),
    CONVOLUTION("depthwise 3x3", 11, 11, SQUARE(3, 1, 1, 1), CLAMPED, 0, SPECIAL, 1, 11, 1, 4, 9),
    CONVOLUTION("depthwise asymmetric", 43, 43, SQUARE(3, 2, 0, 1), PLAIN, 1, UNALIGNED, 2, 43, 1, 8, 20),
    CONVOLUTION("depthwise strided", 5, 5, SQUARE(3, 2, 1, 1), PLAIN, 0, 0, 1, 5, 1, 3, 261),
    CONVOLUTION("depthwise of one pixel", 33, 33, SQUARE(3, 1, 1, 1), PLAIN, 0, 0, 2, 33, 1, 1, 1),
    CONVOLUTION("depthwise large", 48, 48, SQUARE(3, 1, 1, 1), PLAIN, 0, 0, 1, 48, 1, 27, 29),
    CONVOLUTION("depthwise 5x5 dilated", 12, 12, SQUARE(5, 1, 4, 2), PLAIN, 0, VIEW, 1, 12, 1, 7, 17),
    CONVOLUTION("depthwise padded past the window", 70, 70, SQUARE(2, 2, 3, 1), CLAMPED, 0, 0, 1, 70, 1, 3, 11),
    CONVOLUTION("depthwise 1-D", 3, 3, ROW(4, 1, 3, 1), PLAIN, 0, STEPPED, 2, 3, 1, 1, 300),
    CONVOLUTION("depthwise multiplied", 10, 5, SQUARE(3, 1, 1, 1), PLAIN, 0, 0, 1, 5, 1, 5, 6),
    CONVOLUTION("depthwise 3-D", 9, 9, UNEVEN, PLAIN, 0, 0, 1, 9, 5, 7, 8),
    CONVOLUTION("grouped", 57, 3, SQUARE(3, 2, 1, 1), CLAMPED, 0, 0, 2, 12, 1, 7, 6),
    CONVOLUTION("1-D", 18, 1, ROW(5, 2, 2, 1), PLAIN, 0, 0, 2, 10, 1, 1, 131),
    CONVOLUTION("3-D", 6, 2, UNEVEN, PLAIN, 1, PERMUTED, 2, 4, 5, 7, 8),
    CONVOLUTION("transposed", 19, 1, SQUARE(4, 2, 1, 1), BACKWARD, 0, 0, 1, 6, 1, 5, 7),
    CONVOLUTION("transposed dilated", 6, 2, SQUARE(3, 3, 2, 2), BACKWARD, 1, 0, 2, 4, 1, 4, 5),
    CONVOLUTION("transposed with gaps", 17, 1, SQUARE(3, 4, 1, 6), BACKWARD, 3, 0, 1, 5, 1, 3, 4),
    CONVOLUTION("transposed depthwise", 8, 8, ROW(2, 3, 0, 1), BACKWARD, 2, 0, 1, 8, 1, 1, 9),
    CONVOLUTION("transposed 3-D", 5, 1, UNEVEN, BACKWARD, 0, UNALIGNED, 1, 3, 3, 2, 4),

    // filters, groups, window, shape
    EPILOGUES(32, 1, SQUARE(1, 1, 0, 1), 1, 16, 1, 23, 23),
    EPILOGUES(18, 1, SQUARE(3, 1, 1, 1), 1, 16, 1, 9, 10),
    EPILOGUES(11, 11, SQUARE(3, 2, 1, 1), 2, 11, 1, 7, 9),

    // channels, window, extra padding, shape
    EXPANSION(51, SQUARE(3, 1, 1, 1), 0, 2, 3, 1, 49, 53),
    EXPANSION(72, SQUARE(3, 2, 0, 1), 1, 1, 2, 1, 62, 60),

    // name, window, extra padding, flags, shape
    POOL("2x2", SQUARE(2, 2, 0, 1), 1, 0, 2, 5, 1, 7, 9),
    POOL("3x3", SQUARE(3, 2, 1, 1), 0, TIES, 1, 40, 1, 12, 21),
    POOL("3x3", SQUARE(3, 1, 1, 1), 0, SPECIAL, 1, 9, 1, 5, 8),
    POOL("dilated", SQUARE(3, 1, 1, 2), 0, STEPPED, 1, 3, 1, 8, 9),
    POOL("global", SQUARE(7, 7, 0, 1), 0, UNALIGNED, 2, 35, 1, 7, 7),
    POOL("1-D", ROW(300, 100, 150, 1), 0, 0, 1, 2, 1, 1, 250),
    POOL("3-D", UNEVEN, 0, TIES, 2, 4, 5, 7, 8),
};
// clang-format on

const lap_case_list lap_primitive_cases = {cases, LAP_COUNT(cases)};
