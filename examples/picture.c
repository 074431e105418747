#include "picture.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef HAVE_JPEG
#include <jpeglib.h>

#include <jerror.h>
#include <libexif/exif-data.h>
#endif

enum { MAX_SIDE = 16384 };

_Noreturn void fail(const char *subject, const char *problem) {
    fprintf(stderr, "%s: %s\n", subject, problem);
    exit(1);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail("classify", "out of memory");
    return memory;
}

static picture new_picture(const char *path, long width, long height) {
    if (width < 1 || height < 1 || width > MAX_SIDE || height > MAX_SIDE)
        fail(path, "its sides are not from 1 to 16384 pixels");
    return (picture){width, height, allocate((size_t)(width * height), CHANNELS)};
}

// The next number of a PPM header, and the space after it.
static long read_number(FILE *file) {
    char word[16] = "";
    while (fscanf(file, " %1[#]", word) == 1)
        for (int c = 0; c != '\n' && c != EOF;) c = fgetc(file);
    return fscanf(file, "%15[0-9]%*c", word) == 1 ? strtol(word, NULL, 10) : 0;
}

static picture read_ppm(const char *path, FILE *file) {
    long width = read_number(file), height = read_number(file);
    if (read_number(file) != 255) fail(path, "it is no PPM of 8 bits a channel");
    picture image = new_picture(path, width, height);
    if (fread(image.pixels, (size_t)(width * height), CHANNELS, file) != CHANNELS)
        fail(path, "it ends early");
    return image;
}

#ifdef HAVE_JPEG
typedef struct reading {
    const char *path;
    bool in_only_scan; // where libjpeg warns again if the file's end has cost any pixels
} reading;

static void on_error(j_common_ptr jpeg) {
    char cause[JMSG_LENGTH_MAX], problem[JMSG_LENGTH_MAX + 64];
    jpeg->err->format_message(jpeg, cause);
    snprintf(problem, sizeof problem, "it is damaged, or of a kind that libjpeg cannot read (%s)", cause);
    fail(((const reading *)jpeg->client_data)->path, problem);
}

// libjpeg only warns when it makes up pixels, and also warns of cameras' quirks that cost none.
static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                          (code == JWRN_JPEG_EOF && ((const reading *)jpeg->client_data)->in_only_scan);
    if (level < 0 && !harmless) on_error(jpeg);
}

// From 1, which is upright, to 8. The markers are the file's APP1 segments.
static long orientation_of(jpeg_saved_marker_ptr marker) {
    while (marker &&
           (marker->data_length < sizeof "Exif" || memcmp(marker->data, "Exif", sizeof "Exif") != 0))
        marker = marker->next;
    ExifData *exif = marker ? exif_data_new_from_data(marker->data, marker->data_length) : NULL;
    if (!exif) return 1;
    // Loading has brought the entry to the standard's format.
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    const long value = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort)
                           ? exif_get_short(entry->data, exif_data_get_byte_order(exif))
                           : 1;
    exif_data_unref(exif);
    return value >= 1 && value <= 8 ? value : 1;
}

// Puts a row of the file where it belongs in the upright picture. From orientation 5 on, that is a column.
static void place_row(picture *image, long orientation, long y, const JSAMPLE *row, int components) {
    const bool turned = orientation >= 5, from_right = orientation % 4 >= 2;
    const bool from_bottom = orientation % 4 == 3 || orientation % 4 == 0;
    for (long x = 0; x < (turned ? image->height : image->width); x++, row += components) {
        long across = turned ? y : x, down = turned ? x : y;
        if (from_right) across = image->width - 1 - across;
        if (from_bottom) down = image->height - 1 - down;
        unsigned char *pixel = image->pixels + (down * image->width + across) * CHANNELS;
        // CMYK is stored inverted, as the light that each ink lets through.
        const int black = components > CHANNELS ? row[CHANNELS] : 255;
        for (int c = 0; c < CHANNELS; c++) pixel[c] = (unsigned char)((row[c] * black + 127) / 255);
    }
}

static picture read_jpeg(const char *path, FILE *file) {
    struct jpeg_error_mgr errors;
    reading state = {.path = path};
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors), .client_data = &state};
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    jpeg_create_decompress(&jpeg);
    rewind(file);
    jpeg_stdio_src(&jpeg, file);
    jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&jpeg, TRUE);
    state.in_only_scan = !jpeg_has_multiple_scans(&jpeg) && !jpeg.arith_code;
    const long orientation = orientation_of(jpeg.marker_list), width = jpeg.image_width,
               height = jpeg.image_height;
    picture image = orientation >= 5 ? new_picture(path, height, width) : new_picture(path, width, height);
    if (jpeg.out_color_space != JCS_CMYK) jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    JSAMPROW row = allocate((size_t)width, (size_t)jpeg.output_components);
    for (long y = 0; y < height; y++) {
        jpeg_read_scanlines(&jpeg, &row, 1);
        place_row(&image, orientation, y, row, jpeg.output_components);
    }
    free(row);
    jpeg_destroy_decompress(&jpeg);
    return image;
}
#else
static picture read_jpeg(const char *path, FILE *file) {
    (void)file;
    fail(path, "this build has no libjpeg and libexif; convert the picture to PPM");
}
#endif

picture read_picture(const char *path) {
    char magic[3] = "";
    FILE *file = fopen(path, "rb");
    if (!file || fread(magic, 1, 2, file) != 2) fail(path, "cannot read it");
    bool ppm = strcmp(magic, "P6") == 0;
    if (!ppm && strcmp(magic, "\xff\xd8") != 0) fail(path, "it is neither a JPEG nor a binary PPM");
    picture image = ppm ? read_ppm(path, file) : read_jpeg(path, file);
    fclose(file);
    return image;
}
