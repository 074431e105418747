// Pictures in files, read a line at a time and upright, as a viewer shows them.
#ifndef LAP_CLI_PICTURES_PICTURE_H
#define LAP_CLI_PICTURES_PICTURE_H

#include "os/file.h"
#include "pictures/decoder.h"

enum { LAP_MAX_PICTURE_SIDE = 65500, LAP_MAX_MEGAPIXELS = 256 };

typedef struct lap_picture {
    int width, height;
    uint8_t *pixels; // rows of red, green and blue, for the caller to free
} lap_picture;

typedef struct lap_picture_reader {
    int width, height;
    bool turned; // its lines are columns
    // The rest is private.
    const char *path;
    lap_file file;
    lap_picture_decoder decoder;
    bool from_right, from_bottom;
    int lines_read;
    uint8_t *line;
} lap_picture_reader;

// JPEG, PNG or binary PPM. Whatever the result, end with lap_picture_close. Errors name the file.
lap_status lap_picture_open(const char *path, lap_picture_reader *reader, lap_error *error);
// Gives the next row, or column, and its number. They may come from either end.
lap_status lap_picture_next_line(lap_picture_reader *reader, const uint8_t **pixels, int *number,
                                 lap_error *error);
void lap_picture_close(lap_picture_reader *reader);

// All of that, for the whole picture.
lap_status lap_picture_read(const char *path, lap_picture *picture, lap_error *error);
// As a PNG, which appears whole or not at all.
lap_status lap_picture_write(const char *path, const lap_picture *picture, lap_error *error);

#endif
