#include "import/ops/operators.h"

#include <string.h>

// Each file of lowerings has a table of them.
// clang-format off
#define TABLES(X) \
    /* elements, reductions and shapes */ \
    X(lap_arithmetic_operators) \
    X(lap_view_operators) \
    X(lap_slice_operators) \
    X(lap_copy_operators) \
    X(lap_unary_operators) \
    X(lap_logic_operators) \
    X(lap_activation_operators) \
    X(lap_reduction_operators) \
    X(lap_creation_operators) \
    X(lap_random_operators) \
    /* layers */ \
    X(lap_attention_operators) \
    X(lap_backward_operators) \
    X(lap_convolution_operators) \
    X(lap_distance_operators) \
    X(lap_gather_operators) \
    X(lap_grid_operators) \
    X(lap_indexing_operators) \
    X(lap_mask_operators) \
    X(lap_matmul_operators) \
    X(lap_norm_operators) \
    X(lap_padding_operators) \
    X(lap_pooling_operators) \
    X(lap_resampling_operators) \
    /* quantized */ \
    X(lap_affine_operators) \
    X(lap_quantized_layer_operators) \
    X(lap_static_operators) \
    /* language models */ \
    X(lap_llama_attention_operators) \
    X(lap_llama_layer_operators)
// clang-format on

#define DECLARE(table) extern const lap_operator table[];
TABLES(DECLARE)

const lap_operator *lap_find_in_table(const lap_operator *table, const char *name) {
    for (const lap_operator *op = table; op->name; op++)
        if (strcmp(op->name, name) == 0) return op;
    return NULL;
}

const lap_operator *lap_find_shared_operator(const char *name) {
#define LIST(table) table,
    static const lap_operator *const tables[] = {TABLES(LIST) NULL};
    const lap_operator *op = NULL;
    for (const lap_operator *const *table = tables; *table && !op; table++)
        op = lap_find_in_table(*table, name);
    return op;
}
