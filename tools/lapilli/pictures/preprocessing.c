#include "pictures/preprocessing.h"

#include <math.h>
#include <string.h>

#include "array.h"
#include "pictures/elements.h"

const lap_normalization lap_imagenet_normalization = {{0.485 * 255, 0.456 * 255, 0.406 * 255},
                                                      {0.229 * 255, 0.224 * 255, 0.225 * 255}};

lap_normalization lap_uniform_normalization(double mean, double deviation) {
    return (lap_normalization){{mean, mean, mean}, {deviation, deviation, deviation}};
}

lap_status lap_picture_input_of(const lap_method_info *method, lap_picture_input *input, lap_error *error) {
    if (method->input_count != 1)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the model does not take one picture, but %zu inputs; run it with `lapilli exec`",
                        method->input_count);
    const lap_array *array = method->inputs;
    const bool has_batch = array->rank == 4;
    const uint32_t open = method->input_open_axes[0] >> has_batch;
    int64_t sizes[3] = {0}; // without the open ones
    for (int i = 0; array->rank == 3 + has_batch && i < 3; i++)
        sizes[i] = open >> i & 1 ? 0 : array->shape[has_batch + i];
    const bool last = sizes[0] != LAP_RGB && (sizes[2] == LAP_RGB || (sizes[2] == 1 && sizes[0] != 1));
    const int64_t channels = last ? sizes[2] : open & 1 && array->rank == 3 + has_batch ? LAP_RGB : sizes[0];
    if ((channels != 1 && channels != LAP_RGB) || array->dtype == LAP_DTYPE_BOOL)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the model does not take a grey or RGB picture, but %s; run it with `lapilli exec`",
                        lap_array_type(array).text);
    // Where a file describes its picture, a typical size is the one that it was trained at, and no stand-in.
    for (int i = 0; method->input_annotations->channels && i < 3; i++)
        if (array->shape[has_batch + i] > LAP_RGB) sizes[i] = array->shape[has_batch + i];
    *input = (lap_picture_input){.dtype = array->dtype,
                                 .has_batch = has_batch,
                                 .channels_last = last,
                                 .batch = has_batch ? array->shape[0] : 1,
                                 .channels = channels,
                                 .height = sizes[!last],
                                 .width = sizes[!last + 1],
                                 .may_be_bounds = !method->input_open_axes[0],
                                 .annotation = method->input_annotations};
    return LAP_OK;
}

bool lap_integer_normalization(const lap_picture_input *input, lap_normalization *normalization) {
    double low, high;
    if (!lap_dtype_range(input->dtype, &low, &high)) return false;
    const double scale = input->annotation->scale, zero = input->annotation->zero_point;
    const lap_normalization *usual = &lap_imagenet_normalization;
    const double darkest = -usual->mean[0] / usual->deviation[0],
                 brightest = (UINT8_MAX - usual->mean[2]) / usual->deviation[2];
    if (!scale) {
        *normalization = lap_uniform_normalization(input->dtype == LAP_DTYPE_I8 ? -low : 0, 1);
    } else if ((low - zero) * scale < 0.95 * darkest && fabs((high - zero) * scale / brightest - 1) < 0.05) {
        *normalization = *usual;
    } else {
        const double codes = (high - low) / UINT8_MAX; // for each step of a pixel
        *normalization = lap_uniform_normalization((zero - low) / codes, 1 / (scale * codes));
    }
    return true;
}

// By ITU-R 601, as Pillow and OpenCV make it.
static uint8_t grey(const uint8_t *pixel) {
    return (uint8_t)((299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000);
}

lap_status lap_picture_to_array(lap_arena *arena, const lap_picture *picture, const lap_picture_input *input,
                                const lap_preprocessing *preprocessing, lap_array *array, lap_error *error) {
    const int64_t first[] = {input->batch, input->channels, picture->height, picture->width},
                  last[] = {input->batch, picture->height, picture->width, input->channels};
    int64_t *shape = lap_arena_alloc(arena, 1, sizeof first);
    if (!shape) return LAP_NO_MEMORY(error);
    memcpy(shape, input->channels_last ? last : first, sizeof first);
    *array = (lap_array){input->dtype, 3 + input->has_batch, shape + !input->has_batch, NULL};
    const size_t bytes = lap_dtype_bytes(input->dtype), channels = (size_t)input->channels;
    const size_t pixels = (size_t)picture->width * (size_t)picture->height, item = pixels * channels * bytes;
    char *data = lap_arena_alloc(arena, (size_t)input->batch, item);
    if (!data) return LAP_NO_MEMORY(error);
    const lap_normalization *n = &preprocessing->normalization;
    for (size_t c = 0; c < channels; c++) {
        uint64_t elements[UINT8_MAX + 1];
        for (int value = 0; value <= UINT8_MAX; value++)
            elements[value] = lap_element_from_real(input->dtype, input->annotation,
                                                    (value - n->mean[c]) / n->deviation[c]);
        for (size_t i = 0; i < pixels; i++) {
            const uint8_t *pixel = picture->pixels + i * LAP_RGB;
            const uint8_t value = channels == 1 ? grey(pixel) : pixel[preprocessing->bgr ? 2 - c : c];
            memcpy(data + (input->channels_last ? i * channels + c : c * pixels + i) * bytes,
                   &elements[value], bytes);
        }
    }
    for (size_t i = 1; i < (size_t)input->batch; i++) memcpy(data + i * item, data, item);
    array->data = data;
    return LAP_OK;
}
