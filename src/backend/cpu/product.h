// Batches of float matrix products, y = clamp(a * b + addend), for matmul, linear layers and convolution.
//
// Walks say where the batches, the rows and the terms of each sum lie, so a convolution's input is read in
// place, as a matrix whose rows overlap. Only `b` is copied: a block at a time, or once if it is constant.
#ifndef LAP_BACKEND_CPU_PRODUCT_H
#define LAP_BACKEND_CPU_PRODUCT_H

#include "backend/cpu/kernel.h"
#include "graph/walk.h"

enum { LAP_Y, LAP_A, LAP_B, LAP_ADDEND }; // the operands of the walks

typedef struct lap_product {
    lap_walk batches, rows, terms;
    size_t columns; // are adjacent in y and in the addend
    int64_t b_across;
    lap_type b_type; // f32, f16 or bf16
    float *y;
    const float *a, *addend; // which may be NULL
    const void *b;
    float *packed; // b as [batch][slab][term][slab_columns], or NULL
    float low, high;
    // If not NULL, is given each part of y as soon as that is complete.
    void (*finish)(const lap_cpu_call *call, lap_plane y, size_t rows, size_t columns);
} lap_product;

// One product of one row and one term, with no clamp, for the caller to extend.
lap_product lap_product_start(void);

// What a product takes from the start of the call's scratch memory.
size_t lap_product_scratch(const lap_step *step, int threads);

size_t lap_product_packed_floats(const lap_cpu_call *call, const lap_product *product);
// Fills `packed` from `b`.
void lap_product_pack(const lap_cpu_call *call, const lap_product *product);

void lap_product_run(const lap_cpu_call *call, const lap_product *product);

#endif
