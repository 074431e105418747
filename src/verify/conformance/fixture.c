#include "verify/conformance/fixture.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "graph/check.h"
#include "tensor/block.h"
#include "tensor/half.h"

float lap_uniform(lap_fixture *fixture, size_t index) {
    (void)index;
    return (float)(lap_random(&fixture->seed) >> 40) * 0x1p-23F - 1;
}

static void store(lap_type type, void *data, size_t index, float value) {
    switch (type) {
    case LAP_F16: ((uint16_t *)data)[index] = lap_f16_from_float(value); break;
    case LAP_BF16: ((uint16_t *)data)[index] = (uint16_t)(lap_float_bits(value) >> 16); break;
    case LAP_I32: ((int32_t *)data)[index] = (int32_t)value; break;
    default: ((float *)data)[index] = value;
    }
}

lap_value lap_fixture_fill(lap_fixture *fixture, lap_value view, lap_source *source) {
    lap_graph_allocated(&fixture->graph, LAP_PUSH(&fixture->fills, (lap_fill){view, source}));
    return view;
}

void lap_fill_apply(lap_fixture *fixture, const lap_fill *fill, void *storage) {
    const lap_value *view = &fill->view;
    for (size_t i = 0, count = lap_shape_elements(&view->shape); i < count; i++) {
        int64_t element = view->offset, rest = (int64_t)i;
        for (int axis = view->shape.rank - 1; axis >= 0; rest /= view->shape.size[axis--])
            element += rest % view->shape.size[axis] * view->stride[axis];
        store(view->type, storage, (size_t)element, fill->source(fixture, i));
    }
}

lap_value lap_fixture_view(lap_fixture *fixture, lap_type type, lap_shape shape, lap_source *source) {
    lap_graph *g = &fixture->graph;
    if (shape.rank == 0) return lap_fixture_fill(fixture, lap_input(g, type, shape), source);
    unsigned flags = fixture->settings.flags;
    int64_t before = flags & LAP_CASE_UNALIGNED ? 3 : flags & LAP_CASE_VIEW ? 4 : 0;
    int64_t after = flags & LAP_CASE_UNALIGNED ? 2 : before, step = flags & LAP_CASE_STEPPED ? 2 : 1;
    int last = shape.rank - 1, axes[LAP_MAX_RANK];
    lap_shape stored = shape;
    for (int axis = 0; axis <= last; axis++) {
        axes[axis] = flags & LAP_CASE_PERMUTED ? last - axis : axis;
        stored.size[axes[axis]] = shape.size[axis];
    }
    int64_t count = stored.size[last];
    stored.size[last] = before + count * step + after;
    lap_value rows = lap_slice_every(g, lap_input(g, type, stored), last, before, count, step);
    return lap_fixture_fill(fixture, lap_permute(g, rows, axes), source);
}

lap_value lap_fixture_input(lap_fixture *fixture, lap_shape shape, lap_source *source) {
    return lap_fixture_view(fixture, LAP_F32, shape, source);
}

// Any bits make a valid block, once its f16 scale and offset are finite.
static void random_block(lap_fixture *fixture, lap_type type, uint8_t *block, float magnitude) {
    static const float sub_scales[] = {[LAP_SCALE] = 1,         [LAP_SCALE_OFFSET] = 1,
                                       [LAP_SUB_SCALE] = 64,    [LAP_SUB_SCALE_OFFSET] = 32,
                                       [LAP_SUB_SCALE_32] = 16, [LAP_NIBBLE_SCALE_OFFSET] = 8};
    const lap_block_format *format = &lap_block_formats[type];
    size_t bytes = lap_types[type].block_bytes;
    for (size_t i = 0; i < bytes; i++) block[i] = (uint8_t)lap_random(&fixture->seed);
    if (fixture->settings.flags & LAP_CASE_EXTREME) memset(block, "\x00\x7f\x80\xff"[block[0] % 4], bytes);
    float offset = magnitude / sub_scales[format->scaling];
    float scale = ldexpf(offset, 2 - (format->levels ? 8 : format->bits));
    size_t at = format->scaling == LAP_SUB_SCALE ? bytes / 2 - 1 : type == LAP_Q2_K ? bytes / 2 - 2 : 0;
    store(LAP_F16, block, at, scale * lap_uniform(fixture, 0));
    if (lap_scaling_has_offset(format->scaling))
        store(LAP_F16, block, at + 1, offset * lap_uniform(fixture, 0));
}

lap_value lap_fixture_constant(lap_fixture *fixture, lap_type type, lap_shape shape, float magnitude) {
    lap_tensor tensor = {.name = fixture->settings.name, .type = type, .shape = shape};
    size_t block_bytes = lap_types[type].block_bytes, blocks = lap_tensor_bytes(&tensor) / block_bytes;
    uint8_t *data = lap_arena_alloc(fixture->constants, blocks, block_bytes);
    if (!lap_graph_allocated(&fixture->graph, data != NULL) || !data) return (lap_value){0};
    for (size_t i = 0; i < blocks; i++)
        if (lap_type_is_quantized(type))
            random_block(fixture, type, data + i * block_bytes, magnitude);
        else
            store(type, data, i, magnitude * lap_uniform(fixture, i));
    tensor.data = data;
    return lap_constant(&fixture->graph, &tensor);
}

lap_value lap_fixture_matrix(lap_fixture *fixture, lap_type type, int64_t n, int64_t k) {
    fixture->matrix_storage = fixture->graph.storages.count;
    return lap_fixture_constant(fixture, type, LAP_SHAPE(n, k), 3 / sqrtf((float)k));
}
