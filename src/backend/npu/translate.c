#include "backend/npu/translate.h"

#include <string.h>

#include "base/arith.h"

// The most that one layer adds: each input may need a reshape or a pad, with a constant. A filter has two
// constants more.
enum { LAYER_OPERATORS = LAP_MAX_GROUP_NODES + 3, LAYER_TENSORS = 2 * LAYER_OPERATORS + 2 };

static const lap_margins no_margins;

bool lap_translation_open(lap_translation *t, lap_dialect dialect, size_t layers, lap_arena *arena) {
    *t = (lap_translation){.model = {dialect.is_unsigned,
                                     LAP_NEW(arena, lap_npu_tensor, layers * LAYER_TENSORS),
                                     LAP_NEW(arena, lap_npu_operator, layers * LAYER_OPERATORS), 0, 0},
                           .dialect = dialect,
                           .inputs = LAP_NEW(arena, lap_port, layers * LAP_MAX_GROUP_NODES),
                           .results = LAP_NEW(arena, lap_port, layers),
                           .arena = arena};
    return t->model.tensors && t->model.operators && t->inputs && t->results;
}

void lap_translate(lap_translation *t, const lap_group *group) {
    static void (*const translators[LAP_LAYER_KIND_COUNT])(lap_translation *, const lap_node *const *) = {
        [LAP_LAYER_CONVOLUTION] = lap_translate_convolution,
        [LAP_LAYER_FULLY_CONNECTED] = lap_translate_linear,
        [LAP_LAYER_ADD] = lap_translate_map,
        [LAP_LAYER_MAP] = lap_translate_map,
        [LAP_LAYER_AVERAGE_POOL] = lap_translate_average_pool,
        [LAP_LAYER_MEAN] = lap_translate_mean,
        [LAP_LAYER_BILINEAR] = lap_translate_bilinear,
        [LAP_LAYER_QUANTIZE] = lap_translate_quantize,
        [LAP_LAYER_MAX_POOL] = lap_translate_max_pool,
        [LAP_LAYER_NEAREST] = lap_translate_nearest,
        [LAP_LAYER_COPY] = lap_translate_copy,
        [LAP_LAYER_PAD] = lap_translate_pad,
        [LAP_LAYER_CONCATENATION] = lap_translate_concatenation,
    };
    lap_npu_layer_kind kind = lap_layer_kind_of(group);
    t->refusal = NULL;
    t->needs_host = false;
    t->target = lap_group_output(group)->storage;
    t->quant = lap_npu_quant_params(t->target);
    if (lap_require(t, kind, "its result is not quantized") && kind)
        translators[kind](t, lap_group_nodes(group));
}

bool lap_require(lap_translation *t, bool holds, const char *reason) {
    if (!holds && !t->refusal) t->refusal = reason;
    return !t->refusal;
}

int lap_activation(lap_translation *t) {
    if (lap_has_every_code(t->quant)) return LAP_TF_NO_ACTIVATION;
    lap_require(t, lap_starts_at_zero(t->quant),
                "its result is clamped to fewer than 256 codes, and not by a ReLU");
    return LAP_TF_RELU;
}

const float *lap_constant_floats(const lap_value *x) {
    const float *data =
        x->storage->kind == LAP_CONSTANT && x->type == LAP_F32 ? x->storage->constant.data : NULL;
    return data ? data + x->offset : NULL;
}

bool lap_is_whole(const lap_value *x) {
    return lap_value_is_contiguous(x) && lap_shape_elements(&x->shape) * sizeof(float) == x->storage->bytes;
}

lap_value lap_as_laid_out(lap_translation *t, const lap_value *x, const lap_value *model) {
    lap_value y = {x->storage, x->type, LAP_SHAPE(1, 1, 1, 1), {0}, x->offset};
    const int64_t *size = model->shape.size, *stride = model->stride;
    for (int axis = 0; axis < model->shape.rank; axis++) {
        int place = LAP_NPU_RANK - 1;
        for (int other = 0; other < model->shape.rank; other++)
            place -= size[other] > 1 &&
                     (stride[other] < stride[axis] || (stride[other] == stride[axis] && other > axis));
        if (size[axis] == 1 || !lap_require(t, place >= 0, "its tensors have more than four axes")) continue;
        y.shape.size[place] = x->shape.size[axis];
        y.stride[place] = x->stride[axis];
    }
    return y;
}

lap_value lap_as_image(lap_translation *t, const lap_value *x) {
    const int64_t *size = x->shape.size, *stride = x->stride;
    lap_require(t, size[2] == 1, "it has three spatial axes");
    return (lap_value){x->storage,
                       x->type,
                       LAP_SHAPE(size[0], size[3], size[4], size[1]),
                       {stride[0], stride[3], stride[4], stride[1]},
                       x->offset};
}

void *lap_constant_memory(lap_translation *t, size_t count, size_t size) {
    void *memory = lap_arena_alloc(t->arena, count + LAP_NPU_OVERREAD, size);
    t->no_memory |= !memory;
    lap_require(t, memory != NULL, "memory ran out");
    return memory;
}

int lap_add_tensor(lap_translation *t, lap_npu_tensor tensor) {
    double elements = 1;
    for (int axis = 0; axis < tensor.shape.rank; axis++) elements *= (double)tensor.shape.size[axis];
    lap_require(t, elements <= INT32_MAX, "one of its tensors has more than 2^31 elements");
    t->model.tensors[t->model.tensor_count] = tensor;
    return t->model.tensor_count++;
}

int lap_add_integers(lap_translation *t, const int32_t *items, lap_shape shape) {
    lap_npu_tensor list = {LAP_TF_INT32, shape,
                           .constant = lap_constant_memory(t, lap_shape_elements(&shape), sizeof *items)};
    if (list.constant) memcpy(list.constant, items, lap_npu_bytes(&list));
    return lap_add_tensor(t, list);
}

static lap_npu_tensor activation_of(const lap_translation *t, lap_shape shape, lap_quant_params quant) {
    bool is_unsigned = t->dialect.is_unsigned;
    return (lap_npu_tensor){is_unsigned ? LAP_TF_UINT8 : LAP_TF_INT8, shape, .scale = quant.scale,
                            .zero = quant.zero_point - (is_unsigned ? 0 : LAP_SIGNED_SHIFT)};
}

static int add_operator(lap_translation *t, lap_npu_operator op, lap_shape shape, lap_quant_params quant) {
    op.output = lap_add_tensor(t, activation_of(t, shape, quant));
    t->model.operators[t->model.operator_count++] = op;
    return op.output;
}

static const lap_port *result_in(const lap_translation *t, const lap_storage *storage) {
    for (int i = t->result_count; i-- > 0;)
        if (t->results[i].view.storage == storage) return &t->results[i];
    return NULL;
}

const lap_shape *lap_shape_inside(const lap_translation *t, const lap_storage *storage) {
    const lap_port *result = result_in(t, storage);
    return result ? &t->model.tensors[result->tensor].shape : NULL;
}

static lap_shape padded_shape(const lap_port *port) {
    lap_shape shape = port->view.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] += (int64_t)port->margins.axis[axis][0] + port->margins.axis[axis][1];
    return shape;
}

// Makes the port an input of the model. The host reads any view, and adds margins, as it quantizes.
static int take_from_host(lap_translation *t, lap_port port) {
    for (const lap_port *known = t->inputs; known < t->inputs + t->input_count; known++)
        if (lap_value_is_same(&known->view, &port.view) && lap_is_quantized_alike(known->quant, port.quant) &&
            memcmp(&known->margins, &port.margins, sizeof port.margins) == 0)
            return known->tensor;
    lap_npu_tensor tensor = activation_of(t, padded_shape(&port), port.quant);
    tensor.is_input = true;
    port.tensor = lap_add_tensor(t, tensor);
    t->inputs[t->input_count++] = port;
    return port.tensor;
}

// Teflon reads four sizes, whatever the rank. LAP_NPU_OVERREAD leaves room for that after a constant.
static int reshaped(lap_translation *t, int x, const lap_port *port) {
    const lap_shape *shape = &port->view.shape;
    lap_npu_operator op = {LAP_NPU_RESHAPE, true, 2, {x}, .settings.reshape.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) op.settings.reshape.sizes[axis] = (int)shape->size[axis];
    op.inputs[1] = lap_add_integers(t, op.settings.reshape.sizes, LAP_SHAPE(shape->rank));
    return add_operator(t, op, *shape, port->quant);
}

static int padded(lap_translation *t, int x, const lap_port *port) {
    int margins = lap_add_integers(t, (const int32_t *)&port->margins, LAP_SHAPE(LAP_NPU_RANK, 2));
    return add_operator(t, (lap_npu_operator){LAP_NPU_PAD, true, 2, .inputs = {x, margins}},
                        padded_shape(port), port->quant);
}

static int take(lap_translation *t, lap_port port) {
    const lap_port *result = result_in(t, port.view.storage);
    lap_require(t, port.quant.scale && port.view.storage->kind == LAP_TEMPORARY,
                port.view.storage->kind == LAP_CONSTANT ? "one of its inputs is a constant"
                                                        : "one of its inputs is not quantized");
    if (!result) return take_from_host(t, port);
    int x = result->tensor;
    bool reshapes = !lap_shape_equal(&t->model.tensors[x].shape, &port.view.shape),
         pads = memcmp(&port.margins, &no_margins, sizeof no_margins) != 0;
    uint32_t glue = (uint32_t)reshapes << LAP_NPU_RESHAPE | (uint32_t)pads << LAP_NPU_PAD;
    if (!lap_is_whole(&port.view) || (glue & t->dialect.host_glue)) {
        t->needs_host = true;
        return take_from_host(t, port);
    }
    if (reshapes) x = reshaped(t, x, &port);
    return pads ? padded(t, x, &port) : x;
}

int lap_take(lap_translation *t, lap_value x) {
    return lap_take_padded(t, x, &no_margins);
}

int lap_take_padded(lap_translation *t, lap_value x, const lap_margins *margins) {
    return take(t, (lap_port){x, lap_npu_quant_params(x.storage), *margins, 0});
}

int lap_take_as(lap_translation *t, lap_value x, lap_quant_params quant) {
    return take(t, (lap_port){x, quant, no_margins, 0});
}

void lap_give_tensor(lap_translation *t, int tensor) {
    lap_value all = {t->target, LAP_F32, LAP_SHAPE((int64_t)(t->target->bytes / sizeof(float))), {1}, 0};
    t->results[t->result_count++] = (lap_port){all, t->quant, no_margins, tensor};
}

void lap_give_operator(lap_translation *t, lap_npu_operator op, lap_value y) {
    lap_require(t, lap_is_whole(&y), LAP_STRANGE_LAYOUT);
    lap_give_tensor(t, add_operator(t, op, y.shape, t->quant));
}
