// PNG, through libpng. It is loaded for the first such picture, so the program runs without it.
#include "pictures/decoder.h"
#include "pictures/picture.h"

#ifdef LAP_HAVE_PNG
#include <dlfcn.h>
#include <png.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "os/library.h"
#include "os/output.h"

// clang-format off
#define FUNCTIONS(X)                                                                                     \
    X(png_create_read_struct) X(png_create_info_struct) X(png_destroy_read_struct) X(png_get_error_ptr)  \
    X(png_set_read_fn) X(png_set_keep_unknown_chunks) X(png_read_info) X(png_read_update_info)           \
    X(png_get_image_width) X(png_get_image_height) X(png_set_expand)                  \
    X(png_set_strip_16) X(png_set_strip_alpha) X(png_set_gray_to_rgb) X(png_set_interlace_handling)      \
    X(png_read_row) X(png_image_write_to_memory)
// clang-format on

enum { SIGNATURE_BYTES = 8, FIELD_BYTES = 4, CHUNK_FRAME_BYTES = 3 * FIELD_BYTES };

typedef struct libpng {
    FUNCTIONS(LAP_DECLARE_FUNCTION)
} libpng;

typedef struct reading {
    png_structp png;
    png_infop info;
    const uint8_t *next, *end;
    uint8_t *whole; // of an interlaced picture, no row is complete before the last pass
    jmp_buf failed;
    lap_error error;
} reading;

static libpng loaded; // for the callbacks, which have only libpng's functions to find their state by

static lap_status load(libpng *lib, lap_error *error) {
    void *library = lap_library_open(
        (const char *const[]){"libpng16.so.16", "libpng16.so", "libpng.so", "libpng16.16.dylib", NULL});
    if (library FUNCTIONS(LAP_LOAD_FUNCTION)) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "PNG needs libpng; install it" LAP_PACKAGE("libpng16-16", "libpng", "libpng"));
}

static _Noreturn void on_error(png_structp png, const char *cause) {
    reading *r = loaded.png_get_error_ptr(png);
    lap_error_set(&r->error, LAP_ERROR_FORMAT, "it is damaged, or of a kind that libpng cannot read (%s)",
                  cause);
    longjmp(r->failed, 1);
}

// None of libpng's warnings costs a pixel.
static void on_warning(png_structp png, const char *cause) {
    (void)png, (void)cause;
}

static void on_read(png_structp png, png_bytep bytes, size_t count) {
    reading *r = loaded.png_get_error_ptr(png);
    if (count > (size_t)(r->end - r->next)) on_error(png, "it ends early");
    memcpy(bytes, r->next, count);
    r->next += count;
}

// Like Pillow, it drops alpha and the low byte of 16 bits, and applies no gamma.
static lap_status start(const lap_picture_decoder *decoder, reading *r, lap_error *error) {
    loaded.png_set_expand(r->png);
    loaded.png_set_strip_16(r->png);
    loaded.png_set_strip_alpha(r->png);
    loaded.png_set_gray_to_rgb(r->png);
    const int passes = loaded.png_set_interlace_handling(r->png);
    loaded.png_read_update_info(r->png, r->info);
    if (passes == 1) return LAP_OK;
    r->whole = calloc((size_t)(decoder->width * decoder->height), LAP_RGB);
    if (!r->whole) return LAP_NO_MEMORY(error);
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < decoder->height; y++)
            loaded.png_read_row(r->png, r->whole + y * decoder->width * LAP_RGB, NULL);
    return LAP_OK;
}

static lap_status read_row(lap_picture_decoder *decoder, int y, uint8_t *rgb, lap_error *error) {
    reading *r = decoder->state;
    if (setjmp(r->failed)) return LAP_FAIL_AS(error, r->error);
    if (y == 0) LAP_TRY(start(decoder, r, error));
    if (r->whole)
        memcpy(rgb, r->whole + y * decoder->width * LAP_RGB, (size_t)decoder->width * LAP_RGB);
    else
        loaded.png_read_row(r->png, rgb, NULL);
    return LAP_OK;
}

static void close_png(lap_picture_decoder *decoder) {
    reading *r = decoder->state;
    loaded.png_destroy_read_struct(&r->png, &r->info, NULL);
    free(r->whole);
    free(r);
}

// Some programs write it after the pixels, where libpng would come to it too late.
static void find_exif(lap_picture_decoder *decoder) {
    for (size_t at = SIGNATURE_BYTES, length; decoder->size - at >= CHUNK_FRAME_BYTES;
         at += length + CHUNK_FRAME_BYTES) {
        const uint8_t *type = decoder->data + at + FIELD_BYTES, *body = type + FIELD_BYTES;
        length = png_get_uint_32(decoder->data + at); // a macro
        if (length > decoder->size - at - CHUNK_FRAME_BYTES || memcmp(type, "IEND", FIELD_BYTES) == 0) return;
        if (memcmp(type, "eXIf", FIELD_BYTES) != 0) continue;
        const size_t mark =
            length > sizeof LAP_EXIF_MARK && memcmp(body, LAP_EXIF_MARK, sizeof LAP_EXIF_MARK) == 0
                ? sizeof LAP_EXIF_MARK
                : 0;
        decoder->exif = body + mark;
        decoder->exif_size = length - mark;
        return;
    }
}

static lap_status read_header(lap_picture_decoder *decoder, lap_error *error) {
    reading *r = decoder->state;
    if (setjmp(r->failed)) return LAP_FAIL_AS(error, r->error);
    r->png = loaded.png_create_read_struct(PNG_LIBPNG_VER_STRING, r, on_error, on_warning);
    r->info = loaded.png_create_info_struct(r->png);
    if (!r->info) return LAP_NO_MEMORY(error);
    loaded.png_set_read_fn(r->png, NULL, on_read);
    // Texts and profiles are passed over, and not inflated.
    loaded.png_set_keep_unknown_chunks(r->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    loaded.png_read_info(r->png, r->info);
    decoder->width = loaded.png_get_image_width(r->png, r->info);
    decoder->height = loaded.png_get_image_height(r->png, r->info);
    return LAP_OK;
}

lap_status lap_png_open(lap_picture_decoder *decoder, lap_error *error) {
    LAP_TRY(load(&loaded, error));
    reading *r = decoder->state = calloc(1, sizeof *r);
    if (!r) return LAP_NO_MEMORY(error);
    r->next = decoder->data;
    r->end = decoder->data + decoder->size;
    decoder->read_row = read_row;
    decoder->close = close_png;
    find_exif(decoder);
    return read_header(decoder, error);
}

lap_status lap_picture_write(const char *path, const lap_picture *picture, lap_error *error) {
    LAP_TRY(load(&loaded, error));
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)picture->width,
                       .height = (png_uint_32)picture->height,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *bytes = malloc(size);
    if (!bytes) return LAP_NO_MEMORY(error);
    const lap_status status =
        loaded.png_image_write_to_memory(&image, bytes, &size, 0, picture->pixels, 0, NULL)
            ? lap_output_whole(path, bytes, size, error)
            : LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: %s", path, image.message);
    free(bytes);
    return status;
}
#else
lap_status lap_png_open(lap_picture_decoder *decoder, lap_error *error) {
    (void)decoder;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "this build has no libpng; build with its headers, or convert the picture to PPM");
}

lap_status lap_picture_write(const char *path, const lap_picture *picture, lap_error *error) {
    (void)picture;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "cannot write %s: this build has no libpng; build with its headers", path);
}
#endif
