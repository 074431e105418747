// Chooses the form in which back ends get each constant matrix.
#include "import/ops/quantized/matrix.h"

#include <string.h>

#include "base/arith.h"
#include "import/core/dtype.h"
#include "import/core/importer.h"
#include "import/ops/quantized/params.h"
#include "import/ops/quantized/qdq.h"
#include "import/ops/quantized/rows.h"

enum { WEIGHTS_A_UNIT = 16384 }; // of the import's work budget

static const lap_value none;

static bool is_sound(const lap_call *call) {
    return call->graph->error.status == LAP_OK;
}

// Of a matrix, or of a vector as its one column, or of a number.
static lap_stored_plane plane_of(const lap_call *call, const lap_stored_tensor *stored, bool transposed) {
    size_t strides[2] = {0};
    for (int axis = 0; axis < LAP_MIN(stored->shape.rank, 2); axis++)
        if (stored->shape.size[axis] > 1)
            strides[axis] = (size_t)stored->stride[axis] * lap_dtype_bytes(stored->dtype);
    transposed &= stored->shape.rank == 2;
    return (lap_stored_plane){stored->data, strides[transposed], strides[!transposed], stored->dtype,
                              lap_stored_is_mapped(call, stored)};
}

// The description is kept by content, so every import gives the back ends the same source.
static lap_tensor tensor_of(lap_call *call, const lap_stored_weight *weight) {
    lap_tensor matrix = {.name = "matrix",
                         .type = weight->type,
                         .shape = LAP_SHAPE((int64_t)weight->rows, (int64_t)weight->columns)};
    lap_shape words = LAP_SHAPE(sizeof *weight / sizeof(int32_t));
    void *draft = lap_draft(call, LAP_I32, words);
    if (draft) memcpy(draft, weight, sizeof *weight);
    lap_value kept = lap_keep(call, LAP_I32, words, draft);
    if (kept.storage) matrix.source = kept.storage->constant.data;
    return matrix;
}

// What floats of `type` are stored as: the module's option, where that is smaller.
static lap_type narrowed(const lap_call *call, lap_type type, size_t columns) {
    lap_type wanted = call->importer->source->weights;
    if (columns % lap_types[wanted].block_elements) wanted = LAP_F16;
    return lap_type_bytes(wanted, columns) < lap_type_bytes(type, columns) ? wanted : type;
}

static lap_value float_matrix(lap_call *call, const lap_stored_tensor *stored, bool mapped, bool transposed) {
    lap_type type = stored->dtype == LAP_DTYPE_F16    ? LAP_F16
                    : stored->dtype == LAP_DTYPE_BF16 ? LAP_BF16
                                                      : LAP_F32;
    size_t rows = (size_t)stored->shape.size[transposed], columns = (size_t)stored->shape.size[!transposed];
    size_t bytes = lap_dtype_bytes(stored->dtype);
    lap_stored_weight weight = {.source = lap_weight_source,
                                .elements = plane_of(call, stored, transposed),
                                .rows = rows,
                                .columns = columns,
                                .group = columns,
                                .type = narrowed(call, type, columns),
                                .bits = 8};
    weight.elements.mapped = mapped;
    bool row_major = (columns == 1 || weight.elements.stride == bytes) &&
                     (rows == 1 || weight.elements.row_stride == columns * bytes);
    lap_tensor matrix = {.name = "matrix",
                         .type = type,
                         .shape = LAP_SHAPE((int64_t)rows, (int64_t)columns),
                         .data = stored->data,
                         .mapped = mapped};
    if (!row_major || weight.type != type || (uintptr_t)stored->data % lap_types[type].block_bytes)
        matrix = tensor_of(call, &weight);
    return lap_constant(call->graph, &matrix);
}

// A matrix whose source is a lap_stored_weight.
static lap_value constant_of(lap_call *call, const lap_tensor *matrix) {
    lap_value value = lap_constant(call->graph, matrix);
    if (value.storage && matrix->source)
        value.storage->quant = lap_matrix_quant_params(call, (const lap_stored_weight *)matrix->source);
    return value;
}

// A view of a constant, or of all that lap_dequantized gave.
static lap_value viewed_matrix(lap_call *call, lap_value view, bool transposed) {
    const lap_tensor *known = &view.storage->constant;
    if (transposed) view = lap_transpose(call->graph, view, 0, 1);
    if (known->source) {
        bool whole = lap_shape_equal(&view.shape, &known->shape) && lap_value_is_contiguous(&view);
        return whole ? constant_of(call, known) : none;
    }
    if (!is_sound(call) || view.storage->kind != LAP_CONSTANT || view.type != LAP_F32) return none;
    lap_stored_tensor stored = {LAP_DTYPE_F32,
                                view.shape,
                                {view.stride[0], view.stride[1]},
                                (const float *)known->data + view.offset};
    return float_matrix(call, &stored, known->mapped, false);
}

lap_value lap_as_matrix(lap_call *call, const lap_arg *arg, bool transposed) {
    if (!is_sound(call) || (arg->kind != LAP_ARG_STORED && arg->kind != LAP_ARG_TYPED)) return none;
    lap_shape shape = lap_shape_of(call, arg);
    if (shape.rank != 2 || lap_shape_elements(&shape) == 0) return none;
    if (arg->kind == LAP_ARG_TYPED) return viewed_matrix(call, arg->typed.value, transposed);
    if (lap_dtype_type(arg->stored.dtype) != LAP_F32) return none;
    return float_matrix(call, &arg->stored, lap_stored_is_mapped(call, &arg->stored), transposed);
}

// Whether there is a scale or a zero point for each row and group.
static bool covers(const lap_stored_tensor *stored, bool transposed, size_t rows, size_t groups) {
    const lap_shape *shape = &stored->shape;
    if (!stored->data || shape->rank > 2) return false;
    if (shape->rank == 2)
        return (size_t)shape->size[transposed] >= rows && (size_t)shape->size[!transposed] >= groups;
    return groups == 1 && (lap_shape_elements(shape) == 1 || lap_shape_elements(shape) >= rows);
}

// Gives exact f32 rows.
static bool describe(lap_call *call, const lap_quantized *q, lap_stored_weight *weight) {
    const lap_stored_tensor *codes = &q->codes;
    bool are_bytes = codes->dtype == LAP_DTYPE_U8 || codes->dtype == LAP_DTYPE_I8;
    bool valid = codes->data && are_bytes && codes->shape.rank == 2 && codes->shape.size[0] > 0 &&
                 (q->bits == 2 || q->bits == 4 || q->bits == 8) && q->zero >= 0 && q->zero <= UINT8_MAX;
    if (!lap_expect(call, valid, "its weight to be a constant matrix of bytes") ||
        !lap_expect(call, q->columns > 0 && q->columns <= codes->shape.size[1] * (8 / q->bits),
                    "a weight with a column for each input") ||
        !lap_expect(call, q->group >= 0, "a group size that is not negative"))
        return false;
    *weight = (lap_stored_weight){.source = lap_weight_source,
                                  .elements = plane_of(call, codes, false),
                                  .scales = plane_of(call, &q->scales, q->transposed_scales),
                                  .rows = (size_t)codes->shape.size[0],
                                  .columns = (size_t)q->columns,
                                  .group = (size_t)(q->group ? LAP_MIN(q->group, q->columns) : q->columns),
                                  .type = LAP_F32,
                                  .bits = (uint8_t)q->bits,
                                  .zero = (uint8_t)q->zero,
                                  .high_first = q->high_first,
                                  .adds_zero_points = q->adds_zero_points};
    size_t groups = lap_div_up(weight->columns, weight->group);
    valid = covers(&q->scales, q->transposed_scales, weight->rows, groups);
    if (q->zero_points.data) {
        weight->zero_points = plane_of(call, &q->zero_points, q->transposed_scales);
        valid &= covers(&q->zero_points, q->transposed_scales, weight->rows, groups);
    }
    return lap_expect(call, valid, "constant scales and zero points for each row and group of its weight");
}

static bool choose_type(lap_call *call, const void *subject, void *memory) {
    const lap_stored_weight *exact = subject;
    lap_stored_weight *weight = memory;
    if (!lap_spend(call->importer, exact->rows * exact->columns / WEIGHTS_A_UNIT)) return false;
    *weight = *exact;
    lap_weight_keep_codes(weight);
    if (!weight->keeps_codes) weight->type = narrowed(call, LAP_F32, weight->columns);
    return true;
}

// Choosing a type reads much of the weight, so the choice is remembered.
static lap_tensor compact_tensor_of(lap_call *call, const lap_stored_weight *exact) {
    lap_tensor matrix = tensor_of(call, exact);
    const lap_stored_weight *weight =
        matrix.source ? lap_shared_memo(call, matrix.source, sizeof *weight, choose_type) : NULL;
    if (!weight) return matrix;
    matrix.type = weight->type;
    matrix.source = &weight->source;
    return matrix;
}

lap_value lap_quantized_matrix(lap_call *call, const lap_quantized *weight) {
    lap_stored_weight rows;
    if (!describe(call, weight, &rows)) return none;
    lap_tensor matrix = compact_tensor_of(call, &rows);
    return constant_of(call, &matrix);
}

lap_value lap_dequantized(lap_call *call, const lap_quantized *weight) {
    lap_stored_weight rows;
    if (!describe(call, weight, &rows)) return none;
    lap_tensor exact = tensor_of(call, &rows);
    lap_value every_row = lap_range(call, exact.shape.size[0]);
    lap_value table = constant_of(call, &exact), floats = lap_embedding(call->graph, table, every_row);
    if (!floats.storage || !table.storage) return none;
    floats.storage->constant = compact_tensor_of(call, &rows);
    floats.storage->quant = table.storage->quant;
    return floats;
}

static bool has_codes(const lap_value *matrix) {
    const lap_row_source *source = matrix->storage ? matrix->storage->constant.source : NULL;
    return source && ((const lap_stored_weight *)source)->scales.data;
}

lap_value lap_apply_matrix(lap_call *call, lap_value x, lap_value matrix, lap_value bias) {
    lap_graph *g = call->graph;
    int last = x.shape.rank - 1;
    if (!lap_expect(call, last >= 0 && x.shape.size[last] == matrix.shape.size[1],
                    "an input as wide as its weight"))
        return none;
    int64_t n = matrix.shape.size[0], k = matrix.shape.size[1];
    int64_t tokens = (int64_t)lap_shape_elements(&x.shape) / k;
    lap_shape shape = x.shape;
    shape.size[last] = n;
    if (tokens == 0) return lap_temporary(g, LAP_F32, shape);
    if (has_codes(&matrix)) x = lap_skip_dynamic_qdq(call, x);
    x = lap_reshape(g, x, LAP_SHAPE(tokens, k));
    lap_value y = lap_linear(g, x.stride[1] == 1 ? x : lap_contiguous(g, x), matrix);
    if (bias.storage) y = lap_binary(g, LAP_FN_ADD, y, lap_slice(g, bias, bias.shape.rank - 1, 0, n));
    return lap_reshape(g, y, shape);
}
