// Cuts a partition into the models that a delegate runs, and quantizes the inputs and dequantizes the
// outputs of each.
#include <string.h>

#include "backend/npu/internal.h"
#include "base/arith.h"

// Whether anything reads the storage after the segment. A check may stop a partition early, to see what is
// alive.
static bool is_needed(const lap_partition *partition, const lap_segment *segment,
                      const lap_storage *storage) {
    if (partition->whole) partition = partition->whole;
    for (size_t i = 0; i < partition->export_count; i++)
        if (partition->exports[i] == storage) return true;
    for (const lap_group *group = segment->groups + segment->group_count;
         group < partition->groups + partition->group_count; group++) {
        lap_operands operands = lap_group_operands(group);
        for (size_t i = 0; i < operands.count; i++)
            if (operands.values[i]->storage == storage) return true;
    }
    return storage->is_output;
}

// Takes as many of the layers as make one model.
static lap_status translate_layers(lap_segment *segment, size_t available, lap_translation *t,
                                   lap_error *error) {
    for (; segment->group_count < available; segment->group_count++) {
        const lap_group *group = &segment->groups[segment->group_count];
        lap_translation longer = *t;
        lap_translate(&longer, group);
        if (longer.no_memory) return LAP_NO_MEMORY(error);
        if (longer.refusal)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "an NPU cannot run %s: %s", group->main->name,
                            longer.refusal);
        if (longer.needs_host) break;
        *t = longer;
    }
    return LAP_OK;
}

static void *keep(lap_arena *arena, const void *items, int count, size_t size) {
    void *copy = lap_arena_alloc(arena, (size_t)count, size);
    return copy ? memcpy(copy, items, (size_t)count * size) : NULL;
}

static lap_status start(lap_npu *npu, lap_npu_executable *executable, lap_segment *segment,
                        lap_translation *t, lap_error *error) {
    for (int i = 0; i < t->result_count; i++) {
        if (!is_needed(executable->base.partition, segment, t->results[i].view.storage)) continue;
        t->model.tensors[t->results[i].tensor].is_output = true;
        t->results[segment->output_count++] = t->results[i];
    }
    segment->has_operators = t->model.operator_count > 0;
    LAP_TRY(lap_npu_worker_start(&segment->worker, &npu->library, &t->model, error));
    executable->base.dispatches += segment->has_operators;
    segment->tensor_count = t->model.tensor_count;
    segment->input_count = t->input_count;
    segment->tensors =
        keep(&executable->arena, t->model.tensors, t->model.tensor_count, sizeof(lap_npu_tensor));
    segment->inputs = keep(&executable->arena, t->inputs, t->input_count, sizeof(lap_port));
    segment->outputs = keep(&executable->arena, t->results, segment->output_count, sizeof(lap_port));
    return segment->tensors && segment->inputs && segment->outputs ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_segments_open(lap_npu *npu, lap_npu_executable *executable, lap_error *error) {
    const lap_partition *partition = executable->base.partition;
    lap_status status = LAP_OK;
    for (size_t done = 0; status == LAP_OK && done < partition->group_count;) {
        lap_segment *segment = &executable->segments[executable->segment_count++];
        size_t left = partition->group_count - done;
        lap_arena arena = {0};
        lap_translation t;
        segment->groups = partition->groups + done;
        status = lap_translation_open(&t, npu->dialect, left, &arena)
                     ? translate_layers(segment, left, &t, error)
                     : LAP_NO_MEMORY(error);
        if (status == LAP_OK) status = start(npu, executable, segment, &t, error);
        lap_arena_free(&arena);
        done += segment->group_count;
    }
    return status;
}

void lap_segments_close(lap_npu_executable *executable) {
    for (size_t i = 0; i < executable->segment_count; i++)
        lap_npu_worker_stop(&executable->segments[i].worker);
    lap_arena_free(&executable->arena);
}

// NaN becomes the lowest code.
static void quantize_line(const float *x, int64_t stride, int64_t count, lap_quant_params quant, int zero,
                          uint8_t *codes, int64_t code_stride) {
    float inverse = 1 / quant.scale, low = (float)(quant.low - quant.zero_point),
          high = (float)(quant.high - quant.zero_point);
    for (int64_t i = 0; i < count; i++) {
        float scaled = x[i * stride] * inverse;
        scaled = scaled > low ? scaled : low;
        codes[i * code_stride] = (uint8_t)((int)lap_nearest(scaled < high ? scaled : high) + zero);
    }
}

// Quantizes an input of the model. The lines run along the input's innermost axis. The margins are filled
// each time, since a delegate may write there.
static void quantize(const lap_port *port, const float *memory, const lap_npu_tensor *tensor,
                     uint8_t *codes) {
    const lap_value *x = &port->view;
    int64_t size[LAP_NPU_RANK] = {1, 1, 1, 1}, from[LAP_NPU_RANK] = {0}, to[LAP_NPU_RANK] = {0}, stride = 1;
    int line = x->shape.rank - 1;
    if (lap_npu_bytes(tensor) != lap_shape_elements(&x->shape))
        memset(codes, tensor->zero, lap_npu_bytes(tensor));
    for (int axis = x->shape.rank; axis-- > 0; stride *= tensor->shape.size[axis]) {
        size[axis] = x->shape.size[axis], from[axis] = x->stride[axis], to[axis] = stride;
        codes += port->margins.axis[axis][0] * stride;
        if (from[axis] == 1 && size[axis] > 1) line = axis;
    }
    int64_t count = size[line];
    size[line] = 1;
    for (int64_t i = 0; i < size[0] * size[1] * size[2] * size[3]; i++) {
        int64_t source = x->offset, target = 0;
        for (int64_t axis = LAP_NPU_RANK, rest = i; axis-- > 0; rest /= size[axis])
            source += rest % size[axis] * from[axis], target += rest % size[axis] * to[axis];
        quantize_line(memory + source, from[line], count, port->quant, tensor->zero, codes + target,
                      to[line]);
    }
}

static void dequantize(const lap_npu_tensor *tensor, const uint8_t *codes, float *y) {
    float numbers[UINT8_MAX + 1];
    for (int code = 0; code <= UINT8_MAX; code++)
        numbers[code] =
            (float)((tensor->type == LAP_TF_INT8 ? (int8_t)code : code) - tensor->zero) * tensor->scale;
    for (size_t i = 0, count = lap_npu_bytes(tensor); i < count; i++) y[i] = numbers[codes[i]];
}

static float *memory_of(const lap_port *port, const lap_partition *partition, void *const *host,
                        char *arena) {
    size_t id = port->view.storage->id;
    return host && host[id] ? host[id] : (void *)(arena + partition->offsets[id]);
}

lap_status lap_segment_run(lap_segment *s, const lap_partition *partition, void *const *host, char *arena,
                           lap_error *error) {
    uint8_t *shared = (uint8_t *)s->worker.memory;
    for (const lap_port *port = s->inputs; port < s->inputs + s->input_count; port++) {
        const lap_npu_tensor *tensor = &s->tensors[port->tensor];
        quantize(port, memory_of(port, partition, host, arena), tensor, shared + tensor->offset);
    }
    if (s->has_operators) LAP_TRY(lap_npu_worker_run(&s->worker, error));
    for (const lap_port *port = s->outputs; port < s->outputs + s->output_count; port++) {
        const lap_npu_tensor *tensor = &s->tensors[port->tensor];
        dequantize(tensor, shared + tensor->offset, memory_of(port, partition, host, arena));
    }
    return LAP_OK;
}
