// What the planners of linear layers and embeddings share.
#ifndef LAP_BACKEND_GPU_PRODUCTS_H
#define LAP_BACKEND_GPU_PRODUCTS_H

#include "backend/gpu/layout.h"
#include "backend/gpu/planners.h"

typedef struct lap_product {
    const lap_value *x; // the activations that the step reads from memory
    lap_type type;      // of the matrix
    uint32_t tokens;
    size_t tiles; // along a row
    size_t rows;  // of both matrices, if there are two
    bool alone;   // nothing is fused with it
} lap_product;

lap_product lap_product_of(const lap_step *step);

// Sets the constants of rows.glsl.
void lap_describe_rows(lap_launch *launch, const lap_step *step, const lap_value *x);

// Binds the output, `x` and the matrix, and tells the shader the matrix's layout.
void lap_bind_product(lap_launch *launch, const lap_step *step, const lap_value *x);

// Binds the operands of ending.glsl. False if that cannot do what follows the product.
bool lap_bind_ending(lap_launch *launch, const lap_step *step);

// Binds the norm's weight, or the input again if there is no norm, and gives its offset.
uint32_t lap_bind_norm(lap_launch *launch, const lap_step *step, float *epsilon);

#endif
