// Brings a picture to a network's size, as the pipelines that networks are evaluated with do.
#ifndef LAP_CLI_PICTURES_RESIZE_H
#define LAP_CLI_PICTURES_RESIZE_H

#include "pictures/picture.h"

typedef enum lap_resize_fit { LAP_FIT_CROP, LAP_FIT_STRETCH, LAP_FIT_LETTERBOX } lap_resize_fit;

// The first four are Pillow's, by its numbers. All but the first and the last are antialiased.
typedef enum lap_resize_filter {
    LAP_FILTER_NEAREST,
    LAP_FILTER_LANCZOS,
    LAP_FILTER_BILINEAR,
    LAP_FILTER_BICUBIC,
    LAP_FILTER_LINEAR, // OpenCV's INTER_LINEAR, and TensorFlow's bilinear
} lap_resize_filter;

// In those orders, and ending with NULL.
extern const char *const lap_fit_names[], *const lap_filter_names[];

enum { LAP_YOLO_PADDING = 114 };

typedef struct lap_resizing {
    int width, height;
    lap_resize_fit fit;
    double crop;      // the picture is fitted to a size that is larger by 1 / crop, and the middle is kept
    bool rounds_down; // an odd margin, as transformers does; torchvision rounds to even
    lap_resize_filter filter;
    uint8_t padding; // the grey around a letterboxed picture
} lap_resizing;

// Along one axis, `source` pixels were scaled to `scaled`, of which the result starts at `offset`. That is
// negative where there is padding.
typedef struct lap_axis_mapping {
    int source;
    int64_t scaled, offset;
} lap_axis_mapping;

typedef struct lap_resized {
    lap_picture picture;
    lap_axis_mapping x, y;
} lap_resized;

// It scales the lines as they are decoded, and never holds the picture at its full size. Whatever the
// result, the caller frees the pixels.
lap_status lap_picture_read_resized(const char *path, const lap_resizing *resizing, lap_resized *resized,
                                    lap_error *error);

// Where a coordinate of the result lies in the source, or else its nearest edge.
double lap_axis_to_source(const lap_axis_mapping *axis, double coordinate);

#endif
