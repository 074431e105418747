// Finds an operator's lowering by name.
#include <string.h>

#include "base/arith.h"
#include "import/core/lowering.h"

// One line a table.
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
    X(lap_shuffle_operators) \
    /* numbers and control */ \
    X(lap_prim_operators) \
    /* quantized */ \
    X(lap_affine_operators) \
    X(lap_quantized_layer_operators) \
    X(lap_static_operators) \
    /* language models */ \
    X(lap_llama_attention_operators) \
    X(lap_llama_layer_operators) \
    /* delegates */ \
    X(lap_vulkan_operators)
// clang-format on

#define DECLARE(table) extern const lap_operator table[];
TABLES(DECLARE)

const lap_operator *lap_find_operator(const char *name) {
#define LIST(table) table,
    static const lap_operator *const tables[] = {TABLES(LIST) NULL};
    for (const lap_operator *const *table = tables; *table; table++)
        for (const lap_operator *op = *table; op->name; op++)
            if (strcmp(op->name, name) == 0) return op;
    return NULL;
}

lap_typed_value lap_lower(lap_call *call, const char *name, lap_dtype dtype, const lap_arg *args,
                          size_t count) {
    lap_call inner = {.importer = call->importer, .graph = call->graph, .args = args, .count = count};
    for (size_t i = 0; i < LAP_MAX_RESULTS; i++) inner.dtypes[i] = dtype;
    inner.op = lap_find_operator(name);
    if (!lap_expect(call, inner.op != NULL, name) || !inner.op) return (lap_typed_value){.dtype = dtype};
    inner.op->lower(&inner);
    return (lap_typed_value){dtype, lap_cast(call, lap_as_typed(call, &inner.results[0]), dtype)};
}
