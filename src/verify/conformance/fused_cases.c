// The cases of the fused operators, and of what is fused with them.
#include "verify/conformance/cases.h"

// clang-format off
#define CASE(builder, ...) {.build = lap_build_##builder, .name = #builder, __VA_ARGS__}
#define ROWS(builder, tokens_, n_, flags_) CASE(builder, .tokens = (tokens_), .n = (n_), .flags = (flags_))
#define MATRIX(type_, builder, tokens_, n_, k_, flags_) \
    CASE(builder, .type = LAP_##type_, .tokens = (tokens_), .n = (n_), .k = (k_), .flags = (flags_))
#define PROJECTED(type_, k_, builder, tokens_, heads_, group_, size_, position_, flags_)              \
    CASE(builder, .type = LAP_##type_, .k = (k_), .tokens = (tokens_), .heads = (heads_), .group = (group_), \
         .size = (size_), .position = (position_), .flags = (flags_))
#define HEADS(...) PROJECTED(F32, 0, __VA_ARGS__)
#define PLACED(page_size_, window_, k_, builder, tokens_, heads_, group_, size_, position_, flags_)       \
    CASE(builder, .page_size = (page_size_), .sliding_window = (window_), .type = (k_) ? LAP_Q4_0 : LAP_F32, \
         .k = (k_), .tokens = (tokens_), .heads = (heads_), .group = (group_), .size = (size_),              \
         .position = (position_), .flags = (flags_))
#define SLIDING(window_, ...) PLACED(0, window_, 0, attention, __VA_ARGS__)

#define FLOATS(...) MATRIX(F32, __VA_ARGS__), MATRIX(F16, __VA_ARGS__), MATRIX(BF16, __VA_ARGS__)
#define QUANTIZED(...)                                                                 \
    MATRIX(Q4_0, __VA_ARGS__), MATRIX(Q4_1, __VA_ARGS__), MATRIX(Q5_0, __VA_ARGS__),   \
    MATRIX(Q5_1, __VA_ARGS__), MATRIX(Q8_0, __VA_ARGS__), MATRIX(IQ4_NL, __VA_ARGS__), \
    MATRIX(Q4_K, __VA_ARGS__), MATRIX(Q5_K, __VA_ARGS__), MATRIX(Q6_K, __VA_ARGS__),   \
    MATRIX(Q2_K, __VA_ARGS__), MATRIX(Q3_K, __VA_ARGS__), MATRIX(IQ4_XS, __VA_ARGS__)
#define ALL_TYPES(...) FLOATS(__VA_ARGS__), QUANTIZED(__VA_ARGS__)

// k is rounded up to the type's block.
static const lap_case cases[] = {
    // builder, tokens, n, flags
    ROWS(binary, 1, 1, 0),
    ROWS(binary, 3, 129, UNALIGNED),
    ROWS(binary, 33, 128, VIEW),
    ROWS(binary, 66000, 2, 0),
    ROWS(broadcast, 7, 65, 0),
    ROWS(broadcast, 2, 8, UNALIGNED),
    ROWS(argmax, 7, 1, 0),
    ROWS(argmax, 7, 127, UNALIGNED),
    ROWS(argmax, 33, 1025, VIEW),
    ROWS(argmax, 1, 128256, 0),
    ROWS(argmax, 7, 128256, 0),
    ROWS(rms_norm, 1, 1, 0),
    ROWS(rms_norm, 3, 127, UNALIGNED),
    ROWS(rms_norm, 65, 128, VIEW),
    ROWS(rms_norm, 7, 129, LARGE),
    ROWS(rms_norm, 2, 8192, 0),
    ROWS(rms_norm, 66000, 2, 0),
    ROWS(gated, 1, 1, 0),
    ROWS(gated, 3, 127, UNALIGNED),
    ROWS(gated, 33, 64, VIEW),
    ROWS(gated, 2, 8192, LARGE),
    ROWS(gated, 3, 127, GELU | UNALIGNED),
    ROWS(gated, 2, 1024, GELU | LARGE),

    // [type,] builder, tokens, n, k, flags
    ALL_TYPES(embedding, 7, 37, 531, 0),
    FLOATS(embedding, 1, 1, 1, 0),
    MATRIX(F16, embedding, 130, 70000, 3, 0),
    MATRIX(Q4_0, embedding, 1, 9, 8192, 0),
    MATRIX(F16, embedding, 33, 1001, 130, SPLIT),
    MATRIX(Q6_K, embedding, 7, 1001, 256, SPLIT),

    ALL_TYPES(linear, 1, 67, 531, 0),
    ALL_TYPES(linear, 1, 9, 8192, EXACT),
    ALL_TYPES(linear, 3, 7, 30, UNALIGNED),
    ALL_TYPES(linear, 33, 65, 96, VIEW),
    QUANTIZED(linear, 2, 35, 768, EXACT),
    QUANTIZED(linear, 6, 35, 768, EXACT),
    QUANTIZED(linear, 2, 9, 256, EXACT | EXTREME),
    QUANTIZED(linear, 4, 9, 256, EXACT | EXTREME),
    FLOATS(linear, 1, 1, 1, 0),
    FLOATS(linear, 7, 5, 3, 0),
    FLOATS(linear, 2, 129, 127, 0),
    FLOATS(linear, 65, 63, 129, 0),
    FLOATS(linear, 25, 150, 275, UNALIGNED),
    MATRIX(F16, linear, 1, 64, 128, VIEW),
    MATRIX(F16, linear, 1, 127, 132, UNALIGNED),
    MATRIX(F16, linear, 128, 128, 64, 0),
    MATRIX(F16, linear, 130, 129, 72, 0),
    MATRIX(F16, linear, 33, 4, 8192, 0),
    MATRIX(F16, linear, 1, 70001, 6, 0),
    MATRIX(F16, linear, 7, 66000, 4, 0),
    MATRIX(BF16, linear, 64, 8, 36, LARGE),
    MATRIX(Q4_0, linear, 1, 70001, 32, 0),
    MATRIX(Q4_0, linear, 1, 128, 2048, UNALIGNED),
    MATRIX(Q4_0, linear, 7, 3, 160, LARGE),
    MATRIX(Q4_0, linear, 33, 8, 8192, EXACT),
    MATRIX(Q4_0, linear, 64, 64, 64, 0),
    MATRIX(Q4_0, linear, 260, 8200, 32, 0),
    MATRIX(Q4_0, linear, 130, 129, 96, EXACT),
    MATRIX(Q8_0, linear, 65, 1, 32, 0),
    MATRIX(Q8_0, linear, 65, 127, 160, UNALIGNED),
    MATRIX(Q4_K, linear, 65, 63, 512, 0),
    MATRIX(Q6_K, linear, 130, 20, 512, 0),
    MATRIX(F16, linear, 1, 1001, 130, SPLIT),
    MATRIX(Q4_0, linear, 3, 1001, 256, SPLIT),
    MATRIX(Q8_0, linear, 33, 601, 512, SPLIT),
    ALL_TYPES(tied, 7, 43, 512, 0),
    MATRIX(Q6_K, tied, 1, 1001, 256, SPLIT),

    MATRIX(F16, norm_linear, 1, 67, 131, UNALIGNED),
    MATRIX(F32, norm_linear, 3, 9, 64, LARGE),
    MATRIX(Q6_K, norm_linear, 1, 129, 2048, VIEW),
    MATRIX(Q4_0, norm_linear, 1, 20, 8192, LARGE),
    MATRIX(Q4_0, norm_linear, 33, 65, 96, 0),
    MATRIX(Q6_K, norm_linear, 1, 1001, 256, SPLIT),
    MATRIX(BF16, norm_gated, 1, 67, 131, 0),
    MATRIX(F16, norm_gated, 7, 129, 64, UNALIGNED),
    MATRIX(F16, norm_gated, 65, 72, 64, 0),
    MATRIX(Q4_0, norm_gated, 1, 131, 2048, 0),
    MATRIX(Q4_0, norm_gated, 2, 33, 96, VIEW),
    MATRIX(Q4_0, norm_gated, 65, 130, 96, 0),
    MATRIX(Q4_K, norm_gated, 1, 65, 512, MIXED),
    MATRIX(Q4_K, norm_gated, 33, 65, 256, MIXED),
    MATRIX(F16, norm_gated, 1, 65, 256, MIXED),
    MATRIX(Q4_0, norm_gated, 1, 67, 96, GELU),
    MATRIX(Q4_0, norm_gated, 65, 130, 96, GELU),
    MATRIX(F16, linear_add, 1, 67, 131, UNALIGNED),
    MATRIX(F16, linear_add, 65, 72, 64, VIEW),
    MATRIX(F32, linear_add, 3, 7, 5, 0),
    MATRIX(F32, linear_add, 100, 139, 300, UNALIGNED),
    MATRIX(Q4_0, linear_add, 1, 64, 8192, 0),
    MATRIX(Q4_0, linear_add, 33, 129, 96, UNALIGNED),
    MATRIX(Q6_K, linear_add, 7, 65, 256, VIEW),

    // [type, k,] builder, tokens, heads, group, size, position, flags
    HEADS(rope, 1, 1, 0, 2, 0, 0),
    HEADS(rope, 3, 3, 0, 6, 5, UNALIGNED),
    HEADS(rope, 3, 3, 0, 6, 5, HALVES | UNALIGNED),
    HEADS(rope, 2, 2, 0, 20, 8200, HALVES),
    HEADS(rope, 33, 5, 0, 64, 100, VIEW),
    HEADS(rope, 65, 2, 0, 80, 0, HALVES | VIEW),
    HEADS(rope, 1, 9, 0, 256, 17, 0),
    HEADS(rope, 5, 3, 0, 20, 17, BY_TOKEN),
    HEADS(cache_write, 1, 1, 0, 2, 0, 0),
    HEADS(cache_write, 3, 3, 0, 6, 5, UNALIGNED),
    HEADS(cache_write, 3, 3, 0, 6, 5, F32_CACHE | TRANSPOSED | UNALIGNED),
    HEADS(cache_write, 2, 2, 0, 20, 8200, TRANSPOSED),
    HEADS(cache_write, 33, 2, 0, 80, 0, F32_CACHE | VIEW),
    HEADS(cache_write, 130, 2, 0, 64, 7, TRANSPOSED | VIEW),
    HEADS(cache_write, 2, 3, 0, 128, 1, LARGE),

    HEADS(attention, 1, 1, 1, 2, 0, 0),
    HEADS(attention, 1, 2, 4, 64, 0, TRANSPOSED),
    HEADS(attention, 1, 2, 4, 64, 63, TRANSPOSED),
    HEADS(attention, 1, 2, 4, 64, 64, VIEW),
    HEADS(attention, 1, 3, 3, 64, 300, TRANSPOSED | UNALIGNED),
    HEADS(attention, 1, 1, 8, 64, 128, F32_CACHE),
    HEADS(attention, 1, 1, 2, 64, 8200, TRANSPOSED),
    HEADS(attention, 1, 3, 2, 6, 9, UNALIGNED),
    HEADS(attention, 1, 2, 1, 20, 8200, F32_CACHE | TRANSPOSED),
    HEADS(attention, 1, 2, 5, 80, 127, 0),
    HEADS(attention, 1, 1, 7, 128, 257, TRANSPOSED),
    HEADS(attention, 1, 2, 2, 256, 70, 0),
    HEADS(attention, 1, 1, 32, 20, 40, 0),
    HEADS(attention, 1, 2, 4, 64, 200, LARGE | EXACT),
    HEADS(attention, 2, 2, 3, 6, 0, F32_CACHE),
    HEADS(attention, 3, 1, 2, 20, 8200, TRANSPOSED),
    HEADS(attention, 7, 2, 2, 256, 30, TRANSPOSED),
    HEADS(attention, 7, 3, 1, 80, 61, F32_CACHE | TRANSPOSED | UNALIGNED),
    HEADS(attention, 33, 2, 3, 6, 5, UNALIGNED),
    HEADS(attention, 33, 1, 2, 128, 100, VIEW),
    HEADS(attention, 33, 1, 2, 64, 70, LARGE | EXACT | TRANSPOSED),
    HEADS(attention, 65, 2, 4, 64, 0, TRANSPOSED),
    HEADS(attention, 65, 1, 1, 80, 63, F32_CACHE),
    HEADS(attention, 130, 1, 3, 64, 7, TRANSPOSED),
    HEADS(attention, 130, 2, 1, 20, 0, 0),
    // sliding window, tokens, heads, group, size, position, flags
    SLIDING(1, 2, 1, 2, 64, 9, 0),
    SLIDING(64, 1, 2, 4, 64, 62, TRANSPOSED),
    SLIDING(64, 1, 2, 4, 64, 64, TRANSPOSED),
    SLIDING(512, 1, 1, 4, 256, 700, TRANSPOSED),
    SLIDING(1025, 3, 1, 2, 64, 8200, TRANSPOSED),
    SLIDING(5, 33, 2, 3, 6, 2, F32_CACHE | UNALIGNED),
    SLIDING(7, 130, 1, 3, 64, 0, TRANSPOSED),
    SLIDING(100, 65, 1, 2, 64, 170, LARGE | EXACT),
    SLIDING(2100, 33, 1, 1, 64, 2300, TRANSPOSED),

    HEADS(state, 1, 2, 2, 64, 5, EXACT),
    HEADS(state, 7, 2, 3, 20, 3, F32_CACHE),
    HEADS(state, 1, 2, 4, 64, 700, Q8_CACHE),
    HEADS(state, 2, 3, 1, 96, 9, Q8_CACHE | UNALIGNED),
    HEADS(state, 33, 2, 2, 64, 70, Q8_CACHE | EXACT),

    PROJECTED(F16, 131, norm_rope, 1, 3, 0, 6, 5, UNALIGNED),
    PROJECTED(BF16, 64, norm_rope, 1, 3, 0, 20, 8200, HALVES),
    PROJECTED(Q4_0, 96, norm_rope, 1, 4, 0, 64, 0, 0),
    PROJECTED(Q4_0, 96, norm_rope, 33, 2, 0, 64, 9, HALVES),
    PROJECTED(F16, 64, norm_rope, 3, 2, 0, 80, 9, HALVES | VIEW),
    PROJECTED(Q4_0, 96, norm_rope, 2, 4, 0, 64, 9, BY_TOKEN),
    PROJECTED(Q4_0, 96, norm_rope_cache, 2, 2, 0, 64, 9, BY_TOKEN | HALVES),
    PROJECTED(F16, 131, norm_rope_cache, 1, 3, 0, 6, 5, HALVES),
    PROJECTED(F32, 36, norm_rope_cache, 1, 2, 0, 20, 0, F32_CACHE | TRANSPOSED),
    PROJECTED(Q4_0, 96, norm_rope_cache, 1, 2, 0, 64, 77, TRANSPOSED),
    PROJECTED(Q8_0, 96, norm_rope_cache, 1, 2, 0, 128, 3, HALVES | TRANSPOSED),
    PROJECTED(Q4_0, 96, norm_rope_cache, 7, 2, 0, 64, 2, TRANSPOSED),
    PROJECTED(F16, 64, norm_rope_cache, 65, 2, 0, 20, 4, HALVES),
    PROJECTED(F16, 131, linear_cache, 1, 3, 0, 6, 5, UNALIGNED),
    PROJECTED(F32, 36, linear_cache, 2, 2, 0, 20, 0, F32_CACHE),
    PROJECTED(Q6_K, 256, linear_cache, 1, 2, 0, 64, 77, TRANSPOSED),
    PROJECTED(Q4_0, 96, linear_cache, 33, 1, 0, 80, 3, TRANSPOSED),
    PROJECTED(Q4_K, 256, projections, 1, 2, 4, 64, 11, MIXED | TRANSPOSED),
    PROJECTED(Q4_K, 256, projections, 33, 1, 2, 64, 11, MIXED | TRANSPOSED),
    PROJECTED(F16, 131, projections, 7, 2, 3, 20, 11, UNALIGNED),
    PROJECTED(BF16, 72, projections, 1, 2, 3, 20, 11, HALVES | TRANSPOSED),

    // The masks that are not causal.
    HEADS(attention, 1, 2, 4, 64, 70, UNMASKED | TRANSPOSED),
    HEADS(attention, 33, 1, 2, 64, 40, UNMASKED),
    HEADS(attention, 35, 2, 1, 64, 21, UNMASKED | BY_TOKEN),
    HEADS(attention, 3, 2, 3, 6, 600, UNMASKED | BY_TOKEN | F32_CACHE | UNALIGNED),
    HEADS(attention, 1, 2, 4, 64, 70, BIASED | TRANSPOSED),
    HEADS(attention, 4, 1, 4, 64, 601, BIASED | BROADCAST),
    HEADS(attention, 2, 2, 3, 6, 601, BIASED | F32_CACHE | UNALIGNED),
    HEADS(attention, 33, 1, 2, 64, 19, BIASED | BROADCAST | VIEW),

    // Ring caches, and per-token positions.
    // page size, sliding window, k, builder, tokens, heads, group, size, position, flags
    PLACED(0, 5, 0, cache_write, 3, 3, 0, 6, 13, RING | UNALIGNED),
    PLACED(0, 64, 96, norm_rope_cache, 2, 2, 0, 64, 129, RING | TRANSPOSED),
    PLACED(0, 8, 96, linear_cache, 33, 1, 0, 64, 70, RING),
    PLACED(0, 64, 0, attention, 1, 2, 4, 64, 9, RING | TRANSPOSED),
    PLACED(0, 600, 0, attention, 1, 1, 4, 64, 8200, RING | TRANSPOSED),
    PLACED(0, 21, 0, attention, 3, 2, 3, 6, 60, RING | F32_CACHE),
    PLACED(0, 40, 0, attention, 33, 1, 2, 64, 200, RING | TRANSPOSED),
    PLACED(16, 0, 0, rope, 7, 3, 0, 6, 100, HALVES | UNALIGNED),
    PLACED(16, 0, 0, cache_write, 7, 3, 0, 6, 100, UNALIGNED),
    PLACED(4, 0, 0, cache_write, 130, 2, 0, 64, 7, F32_CACHE | TRANSPOSED),
    PLACED(16, 0, 96, projections, 3, 2, 2, 64, 100, TRANSPOSED),
    PLACED(16, 0, 96, projections, 70, 1, 2, 64, 100, HALVES | TRANSPOSED),
    PLACED(16, 0, 0, attention, 1, 2, 4, 64, 70, TRANSPOSED),
    PLACED(16, 0, 0, attention, 3, 1, 4, 64, 2100, TRANSPOSED),
    PLACED(5, 0, 0, attention, 7, 2, 3, 6, 33, F32_CACHE | UNALIGNED),
    PLACED(128, 0, 0, attention, 70, 1, 2, 64, 100, TRANSPOSED),
    PLACED(16, 0, 0, attention, 2, 1, 32, 20, 40, 0),
    PLACED(16, 20, 0, attention, 4, 2, 2, 64, 100, TRANSPOSED),
    PLACED(32, 0, 0, attention, 33, 2, 1, 64, 0, UNMASKED),
};
// clang-format on

const lap_case_list lap_fused_cases = {cases, LAP_COUNT(cases)};
