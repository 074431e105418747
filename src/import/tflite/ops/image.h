// Images have their channels last here, and first for the shared lowerings. Those lay their results out with
// the channels innermost, so turning an image is a view both ways.
#ifndef LAP_IMPORT_TFLITE_IMAGE_H
#define LAP_IMPORT_TFLITE_IMAGE_H

#include "import/tflite/node.h"

// An input [N, ..., C] with so many spatial axes, as [N, C, ...].
lap_arg lap_tfl_image(lap_tfl_node *node, size_t index, int axes);
// The reverse, as the next result.
void lap_tfl_give_image(lap_tfl_node *node, lap_value image);

// Each list has an integer for each spatial axis. An empty `dilation` means none.
typedef struct lap_tfl_window {
    bool is_same; // SAME padding gives ceil(size / stride) outputs, and VALID is none
    lap_shape size, stride, dilation;
} lap_tfl_window;

// The padding and strides that the options of convolutions and pooling start with.
lap_tfl_window lap_tfl_window_options(lap_tfl_node *node);
// The same from the C struct of one of MediaPipe's operators, which `options` then reads on.
lap_tfl_window lap_tfl_window_struct(lap_tfl_node *node, lap_cursor *options);

// What goes before each spatial axis of an [N, C, ...] image, and then what goes after each, as
// import/ops/aten/window.h has it. An odd element goes last.
lap_shape lap_tfl_padding(lap_tfl_node *node, const lap_tfl_window *window, const lap_shape *image);

#endif
