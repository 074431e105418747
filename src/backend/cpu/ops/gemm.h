// Batched float GEMM, y = clamp(a * b + addend), for matmul, linear layers and convolution.
//
// Loop nests say where the batches, the rows (M) and the terms of each sum (K) lie. So a convolution is an
// implicit GEMM: its input is read in place, as a matrix whose rows overlap, with no im2col. Only `b` is
// packed: a block at a time, or once if it is constant.
#ifndef LAP_BACKEND_CPU_OPS_GEMM_H
#define LAP_BACKEND_CPU_OPS_GEMM_H

#include "backend/cpu/ops/kernel.h"
#include "graph/loop_nest.h"

enum { LAP_Y, LAP_A, LAP_B, LAP_ADDEND }; // the operands of the loop nests

typedef struct lap_gemm {
    lap_loop_nest batches, rows, terms;
    size_t columns; // are adjacent in y and in the addend
    int64_t b_across;
    lap_type b_type; // f32, f16 or bf16
    float *y;
    const float *a, *addend; // which may be NULL
    const void *b;
    float *packed; // b as [batch][panel][term][panel_columns], or NULL
    float low, high;
    // The epilogue, or NULL. It is given each part of y as soon as that is complete.
    void (*epilogue)(const lap_cpu_call *call, lap_plane y, size_t rows, size_t columns);
} lap_gemm;

// A GEMM of one row and one term, with no clamp, for the caller to extend.
lap_gemm lap_gemm_start(void);

// What a GEMM takes from the start of the call's scratch memory.
size_t lap_gemm_scratch(const lap_group *group, int threads);

size_t lap_gemm_packed_floats(const lap_cpu_call *call, const lap_gemm *p);
// Fills `packed` from `b`.
void lap_gemm_pack(const lap_cpu_call *call, const lap_gemm *p);

void lap_gemm_run(const lap_cpu_call *call, const lap_gemm *p);

#endif
