#include "import/ops/aten/window.h"

#include <string.h>

#include "import/ops/aten/common.h"

enum { MAX_SETTING = 1 << 24 };

void lap_spatial_integers(lap_call *call, int axes, lap_shape list, int32_t least,
                          int32_t result[LAP_SPATIAL_AXES]) {
    lap_expect(call, list.rank <= 1 || list.rank == axes,
               "one setting for each spatial axis, or one for all");
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int own = i - (LAP_SPATIAL_AXES - axes);
        int64_t integer = own < 0 || list.rank == 0 ? least : list.size[list.rank == 1 ? 0 : own];
        bool valid = lap_expect(call, integer >= least && integer <= MAX_SETTING,
                                "a size, stride and dilation from 1, and padding from 0, up to 16777216");
        result[i] = valid ? (int32_t)integer : least;
    }
}

lap_sliding lap_sliding_of(lap_call *call, int axes, lap_shape size, lap_shape stride, lap_shape padding,
                           lap_shape dilation) {
    lap_shape after = padding;
    if (padding.rank == 2 * axes) {
        padding.rank = after.rank = axes;
        memcpy(after.size, padding.size + axes, axes * sizeof *after.size);
    }
    lap_sliding sliding = {.axes = axes};
    lap_spatial_integers(call, axes, size, 1, sliding.window.size);
    lap_spatial_integers(call, axes, stride.rank ? stride : size, 1, sliding.window.stride);
    lap_spatial_integers(call, axes, padding, 0, sliding.window.padding);
    lap_spatial_integers(call, axes, after, 0, sliding.after);
    lap_spatial_integers(call, axes, dilation, 1, sliding.window.dilation);
    return sliding;
}

void lap_count_windows(lap_call *call, const lap_sliding *sliding, const lap_value *image, bool ceil,
                       int64_t sizes[LAP_SPATIAL_AXES]) {
    const lap_window *window = &sliding->window;
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int64_t stride = window->stride[i], end = window->padding[i] + image->shape.size[2 + i];
        int64_t reach = (int64_t)window->dilation[i] * (window->size[i] - 1) + 1;
        int64_t room = end + sliding->after[i] - reach + (ceil ? stride - 1 : 0);
        sizes[i] = lap_expect(call, room >= 0, "a window that fits the padded input") ? room / stride + 1 : 1;
        if (ceil && (sizes[i] - 1) * stride >= end) sizes[i]--; // it would start in the padding
    }
}

lap_value lap_to_image(lap_call *call, lap_value x, int axes) {
    int channels = x.shape.rank - axes - 1;
    if (!lap_expect(call, channels == 0 || channels == 1, "an input with channels and its spatial axes"))
        return (lap_value){0};
    lap_shape shape = LAP_SHAPE(lap_elements_between(&x.shape, 0, channels), x.shape.size[channels], 1, 1, 1);
    for (int i = 1; i <= axes; i++) shape.size[shape.rank - i] = x.shape.size[x.shape.rank - i];
    return lap_reshape(call->graph, x, shape);
}

lap_value lap_from_image(lap_call *call, lap_value image, int axes, int rank) {
    if (!image.storage) return image;
    lap_shape shape = {0};
    for (int axis = rank == axes + 2 ? 0 : 1; axis < image.shape.rank; axis++)
        if (axis < 2 || axis >= image.shape.rank - axes) shape.size[shape.rank++] = image.shape.size[axis];
    return lap_reshape(call->graph, image, shape);
}
