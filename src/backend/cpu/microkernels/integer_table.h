// Builds an instruction set's tables of quantized microkernels, once its file has defined what vector.h
// lists.
#include "backend/cpu/microkernels/int8_gemm.h"
#include "backend/cpu/microkernels/quantized_gemm.h"

#ifndef FEWER
#include "backend/cpu/microkernels/quantized_gemv.h"

_Static_assert(sizeof(token_sub_block) <= LAP_MAX_ROUNDED_BYTES, "scratch memory holds a token");

#define FEWER gemv_loops
static const lap_integer_loops gemv_loops = {
    .microtile_tokens = 1,
    .sub_block_bytes = sizeof(token_sub_block),
    .round = round_token,
    .multiply = gemv,
    .decode_panel_row = decode_panel_row,
};
#endif

_Static_assert(sizeof(microtile_sub_block) / MICROTILE_TOKENS <= LAP_MAX_ROUNDED_BYTES,
               "scratch memory holds a microtile");

const lap_integer_loops INTEGERS = {
    .fewest_tokens = GEMV_TOKENS + 1,
    .fewer = &FEWER,
    .microtile_tokens = MICROTILE_TOKENS,
    .sub_block_bytes = sizeof(microtile_sub_block),
    .round = round_into_microtile,
    .multiply = gemm,
    .int8 = &int8_loops,
};
