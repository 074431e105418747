// Products of matrices.
#include "base/arith.h"
#include "import/ops/aten/common.h"
#include "import/ops/quantized/matrix.h"

// [..., m, k, 1] times [..., 1, k, n], summed over k.
static lap_value multiply_integers(lap_call *call, lap_value a, lap_value b) {
    bool fit = a.shape.rank >= 2 && b.shape.rank >= 2 &&
               a.shape.size[a.shape.rank - 1] == b.shape.size[b.shape.rank - 2];
    if (!lap_expect(call, fit, "matrices [..., m, k] and [..., k, n]")) return a;
    lap_dtype dtype = call->dtypes[0];
    lap_value products = lap_exact_map(call, dtype, LAP_FN_MUL, lap_add_axis(call, a, a.shape.rank),
                                       lap_add_axis(call, b, b.shape.rank - 2));
    int axis = LAP_MAX(products.shape.rank - 2, 0);
    return lap_drop_axis(call, lap_exact_reduce(call, dtype, LAP_REDUCE_SUM, products, axis), axis);
}

// Exporters turn a linear layer on a batch into a batched product with its weight repeated.
static lap_arg unrepeated(lap_call *call, lap_arg b, const lap_shape *a) {
    lap_shape shape = lap_shape_of(call, &b);
    if (a->rank != 3 || shape.rank != 3 || shape.size[0] != a->size[0] || shape.size[0] == 0) return b;
    const int64_t *stride = b.kind == LAP_ARG_STORED ? b.stored.stride : b.typed.value.stride;
    if (shape.size[0] > 1 && stride[0] != 0) return b;
    if (b.kind == LAP_ARG_STORED)
        b.stored = (lap_stored_tensor){
            b.stored.dtype, lap_without_axes(shape, 1), {stride[1], stride[2]}, b.stored.data};
    else
        b.typed.value = lap_drop_axis(call, lap_slice(call->graph, b.typed.value, 0, 0, 1), 0);
    return b;
}

// [..., m, k] times an argument [..., k, n], or [n, k] if `transposed`.
static lap_value multiply(lap_call *call, lap_value a, size_t index, bool transposed) {
    const lap_value none = {0};
    const lap_arg *arg = lap_arg_at(call, index);
    lap_arg single = unrepeated(call, *arg, &a.shape);
    lap_value matrix = a.type == LAP_F32 ? lap_as_matrix(call, &single, !transposed) : none;
    if (matrix.storage) return lap_apply_matrix(call, a, matrix, none);
    lap_value b = lap_as_typed(call, arg).value;
    if (transposed) b = lap_transpose(call->graph, b, 0, 1);
    return lap_type_is_integer(a.type) ? multiply_integers(call, a, b) : lap_matmul(call->graph, a, b);
}

static void matmul(lap_call *call) {
    lap_give_computed(call, multiply(call, lap_typed_arg(call, 0).value, 1, false));
}

static lap_value combine(lap_call *call, lap_function function, lap_value a, lap_value b) {
    return lap_exact_map(call, call->dtypes[0], function, a, b);
}

// Times the argument at `index`, if there is one.
static lap_value scale(lap_call *call, lap_value x, size_t index) {
    if (lap_real_arg(call, index, 1) == 1) return x;
    lap_dtype dtype = lap_type_is_integer(x.type) ? call->dtypes[0] : lap_layer_dtype(call);
    return combine(call, LAP_FN_MUL, x, lap_operand_arg(call, index, dtype));
}

static void addmm(lap_call *call) {
    enum { ADDEND, A, B, BETA, ALPHA };
    lap_value y = scale(call, multiply(call, lap_typed_arg(call, A).value, B, false), ALPHA);
    if (lap_real_arg(call, BETA, 1) != 0) // even a NaN is then ignored
        y = combine(call, LAP_FN_ADD, y, scale(call, lap_typed_arg(call, ADDEND).value, BETA));
    lap_give_computed(call, y);
}

static void linear(lap_call *call) {
    enum { INPUT, WEIGHT, BIAS };
    lap_value x = lap_typed_arg(call, INPUT).value;
    if (!lap_expect(call, x.shape.rank >= 1 && lap_shape_of(call, lap_arg_at(call, WEIGHT)).rank == 2,
                    "an input [..., k] and a weight [n, k]"))
        return;
    lap_value y = multiply(call, lap_dense_rows(call, x, x.shape.rank - 1), WEIGHT, true);
    if (lap_has_arg(call, BIAS)) y = combine(call, LAP_FN_ADD, y, lap_typed_arg(call, BIAS).value);
    x.shape.size[x.shape.rank - 1] = y.shape.size[1];
    lap_give_computed(call, lap_reshape(call->graph, y, x.shape));
}

const lap_operator lap_matmul_operators[] = {
    {"aten::addmm", addmm, 0},   {"aten::bmm", matmul, 0}, {"aten::linear", linear, 0},
    {"aten::matmul", matmul, 0}, {"aten::mm", matmul, 0},  {0},
};
