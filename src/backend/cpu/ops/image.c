#include "backend/cpu/ops/image.h"

#include <string.h>

#include "backend/cpu/ops/map.h"
#include "base/arith.h"

enum { MOST_PADDING = 32 }; // how many times the positions of the input and the output a frame may have

lap_cpu_image lap_image_of(const lap_cpu_call *call, const lap_value *x) {
    lap_cpu_image image = {.data = lap_cpu_at(call, x, 0, 0)};
    memcpy(image.stride, x->stride, sizeof image.stride);
    return image;
}

lap_cpu_frame lap_tight_frame(const lap_value *x) {
    lap_cpu_frame frame = {0};
    memcpy(frame.size, x->shape.size + LAP_FIRST_SPATIAL, sizeof frame.size);
    return frame;
}

lap_cpu_frame lap_frame_of(const lap_node *node) {
    const lap_window *w = &node->convolution.window;
    lap_cpu_frame frame = lap_tight_frame(&node->inputs[0]);
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int64_t overhang = (int64_t)(w->size[i] - 1) * w->dilation[i] - w->padding[i],
                last = node->output.shape.size[LAP_FIRST_SPATIAL + i] - 1;
        bool transposed = node->convolution.transposed;
        int64_t highest = transposed ? (last + w->padding[i]) / w->stride[i] : last * w->stride[i] + overhang;
        frame.before[i] = transposed ? LAP_MAX(overhang, 0) / w->stride[i] : w->padding[i];
        frame.size[i] = frame.before[i] + LAP_MAX(frame.size[i], highest + 1);
    }
    return frame;
}

static double volume(const int64_t *size) {
    return (double)size[0] * (double)size[1] * (double)size[2];
}

bool lap_frame_is_padded(const lap_value *x, const lap_cpu_frame *frame) {
    return volume(frame->size) > volume(x->shape.size + LAP_FIRST_SPATIAL);
}

bool lap_frame_is_modest(const lap_node *node) {
    lap_cpu_frame frame = lap_frame_of(node);
    double needed = volume(node->inputs[0].shape.size + LAP_FIRST_SPATIAL) +
                    volume(node->output.shape.size + LAP_FIRST_SPATIAL);
    return volume(frame.size) <= MOST_PADDING * needed;
}

size_t lap_framed_floats(const lap_value *x, const lap_cpu_frame *frame) {
    size_t floats = lap_cpu_size(x, LAP_BATCH) * lap_cpu_size(x, LAP_CHANNEL);
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) floats *= (size_t)frame->size[i];
    return floats;
}

lap_cpu_image lap_framed_image(const lap_cpu_call *call, const lap_value *x, const lap_cpu_frame *frame,
                               float *memory) {
    lap_cpu_image image = {.data = memory, .stride[LAP_CHANNEL] = 1};
    lap_loop_nest inside = lap_nest_start();
    int64_t channels = x->shape.size[LAP_CHANNEL], stride = frame->planar ? 1 : channels;
    if (!frame->planar) LAP_NEST_ADD(&inside, channels, 1, x->stride[LAP_CHANNEL]);
    for (int i = LAP_SPATIAL_AXES - 1; i >= 0; stride *= frame->size[i--]) {
        int axis = LAP_FIRST_SPATIAL + i;
        image.stride[axis] = stride;
        image.data += frame->before[i] * stride;
        LAP_NEST_ADD(&inside, x->shape.size[axis], stride, x->stride[axis]);
    }
    if (frame->planar) {
        LAP_NEST_ADD(&inside, channels, stride, x->stride[LAP_CHANNEL]);
        image.stride[LAP_CHANNEL] = stride;
        stride *= channels;
    }
    image.stride[LAP_BATCH] = stride;
    LAP_NEST_ADD(&inside, x->shape.size[LAP_BATCH], stride, x->stride[LAP_BATCH]);
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int64_t step = image.stride[LAP_FIRST_SPATIAL + i],
                end = frame->before[i] + x->shape.size[LAP_FIRST_SPATIAL + i];
        for (float *line = memory; line < memory + x->shape.size[LAP_BATCH] * stride;
             line += frame->size[i] * step) {
            memset(line, 0, (size_t)(frame->before[i] * step) * sizeof(float));
            memset(line + end * step, 0, (size_t)((frame->size[i] - end) * step) * sizeof(float));
        }
    }
    lap_cpu_copy(call, &inside, image.data, lap_cpu_at(call, x, 0, 0));
    return image;
}

// Dividing can take as long as a whole pixel.
static int64_t steps_in(int64_t length, int64_t step) {
    return step > 1 ? (length + step - 1) / step : length;
}

lap_overlap lap_overlap_of(const lap_value *x, const lap_window *w, int i, int64_t output) {
    int64_t size = x->shape.size[LAP_FIRST_SPATIAL + i], dilation = w->dilation[i];
    int64_t start = output * w->stride[i] - w->padding[i];
    int64_t first = start < 0 ? steps_in(-start, dilation) : 0;
    int64_t end = LAP_MIN(steps_in(size - start, dilation), w->size[i]);
    return first < end ? (lap_overlap){first, end - first, start + first * dilation} : (lap_overlap){0};
}

size_t lap_alike_pixels(const lap_value *x, const lap_window *w, int64_t taps, int64_t first, int64_t end) {
    enum { LAST = LAP_SPATIAL_AXES - 1 };
    if (taps < w->size[LAST]) return 1;
    int64_t reach = (int64_t)(w->size[LAST] - 1) * w->dilation[LAST];
    int64_t last_start = x->shape.size[LAP_FIRST_SPATIAL + LAST] + w->padding[LAST] - reach - 1;
    return (size_t)(LAP_MIN(last_start / w->stride[LAST] + 1, end) - first);
}

int64_t lap_phase_count(const lap_node *node, int i) {
    const lap_convolution *c = &node->convolution;
    return c->transposed ? LAP_MIN(c->window.stride[i], node->output.shape.size[LAP_FIRST_SPATIAL + i]) : 1;
}

const float *lap_dense_bias(const lap_cpu_call *call, float *memory) {
    const lap_value *bias = &call->node->inputs[2];
    float *data = lap_cpu_at(call, bias, 0, 0);
    if (lap_cpu_is_dense(bias, 0)) return data;
    call->isa->copy((lap_plane){memory, 0, 1}, LAP_F32, (lap_plane){data, 0, bias->stride[0]}, 1,
                    lap_cpu_size(bias, 0));
    return memory;
}

void lap_convolution_epilogues(const lap_cpu_call *call, lap_plane y, size_t pixels, size_t channels) {
    const lap_group *group = call->group;
    const lap_value *residual = lap_group_residual(group);
    lap_plane planes[] = {y, y, y};
    if (y.down == (int64_t)channels) {
        channels *= pixels;
        pixels = 1;
    }
    if (residual) {
        ptrdiff_t place = (float *)y.data - (float *)lap_cpu_at(call, lap_group_output(group), 0, 0);
        planes[2].data = (float *)lap_cpu_at(call, residual, 0, 0) + place;
    }
    for (const lap_node *const *map = group->epilogues; *map; map++)
        call->isa->map(*map, planes, pixels, channels);
}
