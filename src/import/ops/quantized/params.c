#include "import/ops/quantized/params.h"

#include <math.h>

#include "base/arith.h"
#include "import/core/constants.h"
#include "import/core/dtype.h"
#include "tensor/half.h"

static const lap_quant_params none;

// A scale and a zero point for each channel, as the first columns of two planes.
typedef struct channels {
    lap_stored_plane scales, zero_points;
    size_t count;
    int64_t stride;
    int zero;            // adds to each zero point
    bool has_f16_scales; // the weights were computed with the scales rounded to f16
} channels;

static float scale_of(const channels *c, size_t channel) {
    float scale = lap_plane_number(&c->scales, channel, 0);
    return c->has_f16_scales ? lap_f16_to_float(lap_f16_from_float(scale)) : scale;
}

// Equal scales count as one, since more back ends take that.
static lap_quant_params params_of(lap_call *call, const channels *c, bool is_signed, int bits) {
    float zero = lap_plane_number(&c->zero_points, 0, 0), largest = 0;
    bool alike = true;
    for (size_t i = 0; i < c->count; i++) {
        float scale = scale_of(c, i);
        if (!(scale >= 0) || lap_plane_number(&c->zero_points, i, 0) != zero) return none;
        alike &= !i || scale == largest;
        largest = fmaxf(largest, scale);
    }
    zero += (float)c->zero;
    if (!isnormal(largest) || zero != truncf(zero) || fabsf(zero) > LAP_MAX_CODE) return none;
    int32_t low = is_signed ? INT8_MIN : 0;
    lap_quant_params quant = {largest, (int32_t)zero, low, .high = low + (1 << bits) - 1};
    if (alike) return quant;
    lap_shape shape = LAP_SHAPE((int64_t)c->count);
    float *scales = lap_draft(call, LAP_F32, shape);
    for (size_t i = 0; scales && i < c->count; i++) scales[i] = scale_of(c, i);
    const lap_storage *kept = lap_keep(call, LAP_F32, shape, scales).storage;
    if (!kept) return none;
    quant.scales = kept->constant.data;
    quant.channels = (int64_t)c->count;
    quant.channel_stride = c->stride;
    return quant;
}

lap_quant_params lap_matrix_quant_params(lap_call *call, const lap_stored_weight *w) {
    // Q4_1 has the zero point as an offset in f16, which is no whole number of scales.
    bool exact = w->keeps_codes ? w->type != LAP_Q4_1 : w->type == LAP_F32;
    if (!exact || !w->scales.data || w->group != w->columns || w->adds_zero_points) return none;
    // Remembered, so that importing for another shape does not read the file's scales again.
    struct {
        bool is_known;
        lap_quant_params quant;
    } *memo = lap_memo(call, w, sizeof *memo);
    if (!memo) return none;
    if (!memo->is_known) {
        channels rows = {w->scales, w->zero_points, w->rows, (int64_t)w->columns, w->zero, w->keeps_codes};
        memo->quant = params_of(call, &rows, w->bits == 8 && w->elements.dtype == LAP_DTYPE_I8, w->bits);
        memo->is_known = call->graph->error.status == LAP_OK;
    }
    return memo->quant;
}

// Views a number, or a constant list of at least `count`, as a column. `number` holds the former.
static bool as_column(lap_call *call, const lap_arg *arg, size_t count, float *number,
                      lap_stored_plane *column) {
    if (arg->kind == LAP_ARG_NONE || arg->kind == LAP_ARG_INTEGER || arg->kind == LAP_ARG_REAL) {
        *number = arg->kind == LAP_ARG_NONE ? 0 : (float)lap_as_real(call, arg);
        *column = (lap_stored_plane){(const uint8_t *)number, .dtype = LAP_DTYPE_F32};
        return true;
    }
    if (arg->kind != LAP_ARG_STORED) return false;
    const lap_stored_tensor *list = &arg->stored;
    size_t elements = lap_shape_elements(&list->shape), length = 1;
    *column = (lap_stored_plane){list->data, .dtype = list->dtype};
    for (int axis = 0; axis < list->shape.rank; axis++) {
        if (list->shape.size[axis] == 1) continue;
        length = (size_t)list->shape.size[axis];
        column->row_stride = (size_t)list->stride[axis] * lap_dtype_bytes(list->dtype);
    }
    return length == elements && length >= count;
}

void lap_set_weight_quant_params(lap_call *call, lap_value weight, int axis, const lap_arg *codes,
                                 const lap_arg *scales, const lap_arg *zero_points) {
    if (call->graph->error.status != LAP_OK || !weight.storage || !lap_shape_elements(&weight.shape) ||
        codes->kind != LAP_ARG_STORED ||
        (codes->stored.dtype != LAP_DTYPE_I8 && codes->stored.dtype != LAP_DTYPE_U8))
        return;
    channels c = {.count = axis < 0 ? 1 : (size_t)weight.shape.size[axis],
                  .stride = axis < 0 ? 1 : weight.stride[axis]};
    float scale, zero;
    if (as_column(call, scales, c.count, &scale, &c.scales) &&
        as_column(call, zero_points, c.count, &zero, &c.zero_points))
        weight.storage->quant = params_of(call, &c, codes->stored.dtype == LAP_DTYPE_I8, 8);
}
