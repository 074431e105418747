// What each format of picture provides: its size, and then its rows as the file has them.
#ifndef LAP_CLI_PICTURES_DECODER_H
#define LAP_CLI_PICTURES_DECODER_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define LAP_EXIF_MARK "Exif\0" // with its NUL, what precedes the TIFF header in a JPEG

enum { LAP_RGB = 3 };

typedef struct lap_picture_decoder {
    const uint8_t *data;
    size_t size;
    // A format's `open` fills in the rest. It leaves all that costs by the pixel to the first row, which is
    // read only if the size is within the limits.
    int64_t width, height;
    const uint8_t *exif; // from its TIFF header on, or NULL
    size_t exif_size;
    void *state;
    lap_status (*read_row)(struct lap_picture_decoder *decoder, int y, uint8_t *rgb, lap_error *error);
    void (*close)(struct lap_picture_decoder *decoder); // if set, also after `open` has failed
} lap_picture_decoder;

lap_status lap_jpeg_open(lap_picture_decoder *decoder, lap_error *error);
lap_status lap_png_open(lap_picture_decoder *decoder, lap_error *error);
lap_status lap_ppm_open(lap_picture_decoder *decoder, lap_error *error);

// From 1, which is upright, to 8.
lap_status lap_exif_orientation(const uint8_t *exif, size_t size, int *orientation, lap_error *error);

// For the list of functions that are taken from a library at run time: the members of a struct, and the
// terms of a condition that fills `lib` from `library`.
#define LAP_DECLARE_FUNCTION(name) __typeof__(name) *(name);
#define LAP_LOAD_FUNCTION(name) &&(*(void **)&lib->name = dlsym(library, #name))

#endif
