// Images, and the windows that slide over them in convolutions and pooling.
//
// Beyond ATen, the `padding` argument of aten::convolution, aten::max_pool2d, aten::avg_pool2d and their
// relatives may hold two integers an axis: what goes before each axis, and then what goes after each. For an
// image that is [top, left, bottom, right].
#ifndef LAP_IMPORT_ATEN_WINDOW_H
#define LAP_IMPORT_ATEN_WINDOW_H

#include "import/core/lowering.h"

// A window over D, H and W, of which an operator with fewer `axes` uses the last.
typedef struct lap_sliding {
    int axes;
    lap_window window;
    int32_t after[LAP_SPATIAL_AXES]; // the padding that follows each axis
} lap_sliding;

// Each is a list with an integer for each axis, or one for all. An empty list means a stride of the window's
// size, no padding and no dilation.
lap_sliding lap_sliding_of(lap_call *call, int axes, lap_shape size, lap_shape stride, lap_shape padding,
                           lap_shape dilation);
// Reads such a list into D, H and W.
void lap_spatial_integers(lap_call *call, int axes, lap_shape list, int32_t least,
                          int32_t result[LAP_SPATIAL_AXES]);

// How many places the window takes along each axis of the image. With `ceil`, the last may overhang.
void lap_count_windows(lap_call *call, const lap_sliding *sliding, const lap_value *image, bool ceil,
                       int64_t sizes[LAP_SPATIAL_AXES]);

// Views [N, C, ...] or [C, ...], with `axes` spatial axes, as [N, C, D, H, W].
lap_value lap_to_image(lap_call *call, lap_value x, int axes);
// The reverse, for a result of `rank`.
lap_value lap_from_image(lap_call *call, lap_value image, int axes, int rank);

#endif
