// How a picture becomes a network's input.
#ifndef LAP_CLI_PICTURES_PREPROCESSING_H
#define LAP_CLI_PICTURES_PREPROCESSING_H

#include "lapilli/module.h"
#include "pictures/resize.h"

enum { LAP_MAX_INPUT_SIDE = 8192 };

// A channel's value from 0 to 255 becomes (value - mean) / deviation.
typedef struct lap_normalization {
    double mean[LAP_RGB], deviation[LAP_RGB];
} lap_normalization;

extern const lap_normalization lap_imagenet_normalization;

// One mean and one deviation for all channels.
lap_normalization lap_uniform_normalization(double mean, double deviation);

typedef struct lap_preprocessing {
    lap_resizing resizing;
    lap_normalization normalization; // in the order of the network's channels
    bool bgr;
    const char *resizing_source, *normalization_source; // a file or an option; NULL for a default
} lap_preprocessing;

// The tensor in which a method takes a picture.
typedef struct lap_picture_input {
    lap_dtype dtype;
    bool has_batch, channels_last;
    int64_t batch, channels;
    int64_t height, width; // 0 if any will do, and the file names none
    bool may_be_bounds;    // the sizes of a .pte, which does not say whether they are dynamic
    const lap_annotation *annotation;
} lap_picture_input;

lap_status lap_picture_input_of(const lap_method_info *method, lap_picture_input *input, lap_error *error);

// What an integer input implies: its codes are the pixels, unless its range is that of ImageNet's
// normalization. False for floats.
bool lap_integer_normalization(const lap_picture_input *input, lap_normalization *normalization);

// The tensor, in the arena, with the picture as each item of the batch.
lap_status lap_picture_to_array(lap_arena *arena, const lap_picture *picture, const lap_picture_input *input,
                                const lap_preprocessing *preprocessing, lap_array *array, lap_error *error);

#endif
