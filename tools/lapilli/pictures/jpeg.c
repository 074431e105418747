// JPEG, through libjpeg-turbo. It is loaded for the first such picture, so the program runs without it.
#include "pictures/decoder.h"

#ifdef LAP_HAVE_JPEG
#include <dlfcn.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "os/library.h"

// The structs differ between these, so only the header's own will do.
#if JPEG_LIB_VERSION >= 90
#define ABI "9"
#elif JPEG_LIB_VERSION >= 80
#define ABI "8"
#else
#define ABI "62"
#endif

// clang-format off
#define FUNCTIONS(X)                                                                                  \
    X(jpeg_std_error) X(jpeg_CreateDecompress) X(jpeg_destroy_decompress) X(jpeg_mem_src)             \
    X(jpeg_save_markers) X(jpeg_read_header) X(jpeg_has_multiple_scans) X(jpeg_start_decompress)      \
    X(jpeg_read_scanlines)
// clang-format on

enum { CMYK = 4, MAX_SCANS = 256 }; // encoders write about ten, and each is a pass over the picture

typedef struct libjpeg {
    FUNCTIONS(LAP_DECLARE_FUNCTION)
} libjpeg;

typedef struct reading {
    libjpeg lib;
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    bool in_only_scan; // where libjpeg warns again if the file's end has cost any pixels
    JSAMPROW inks;
    jmp_buf failed;
    lap_error error;
} reading;

static bool load(libjpeg *lib) {
    void *library = lap_library_open(
        (const char *const[]){"libjpeg.so." ABI, "libjpeg.so", "libjpeg." ABI ".dylib", NULL});
    return library FUNCTIONS(LAP_LOAD_FUNCTION);
}

static lap_status missing(lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "JPEG needs libjpeg-turbo, with the interface of libjpeg " ABI
                    "; install it" LAP_PACKAGE("libjpeg62-turbo", "jpeg-turbo", "libjpeg-turbo"));
}

static void on_error(j_common_ptr jpeg) {
    reading *r = jpeg->client_data;
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        (void)LAP_NO_MEMORY(&r->error);
    else if (jpeg->err->msg_code == JERR_BAD_LIB_VERSION || jpeg->err->msg_code == JERR_BAD_STRUCT_SIZE)
        (void)missing(&r->error);
    else
        lap_error_set(&r->error, LAP_ERROR_FORMAT,
                      "it is damaged, or of a kind that libjpeg cannot read (%s)", cause);
    longjmp(r->failed, 1);
}

// libjpeg only warns when it makes up pixels, and also warns of cameras' quirks that cost none.
static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                          (code == JWRN_JPEG_EOF && ((const reading *)jpeg->client_data)->in_only_scan);
    if (level < 0 && !harmless) on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    reading *r = jpeg->client_data;
    if (r->jpeg.input_scan_number <= MAX_SCANS) return;
    lap_error_set(&r->error, LAP_ERROR_UNSUPPORTED, "it has more than %d scans; save it again", MAX_SCANS);
    longjmp(r->failed, 1);
}

static lap_status read_row(lap_picture_decoder *decoder, int y, uint8_t *rgb, lap_error *error) {
    reading *r = decoder->state;
    if (setjmp(r->failed)) return LAP_FAIL_AS(error, r->error);
    if (y == 0) r->lib.jpeg_start_decompress(&r->jpeg);
    r->lib.jpeg_read_scanlines(&r->jpeg, &(JSAMPROW){r->inks ? r->inks : rgb}, 1);
    // CMYK is stored inverted, as the light that each ink lets through.
    for (int64_t x = 0; r->inks && x < decoder->width; x++)
        for (int c = 0; c < LAP_RGB; c++)
            rgb[x * LAP_RGB + c] =
                (uint8_t)((r->inks[x * CMYK + c] * r->inks[x * CMYK + LAP_RGB] + 127) / 255);
    return LAP_OK;
}

static void close_jpeg(lap_picture_decoder *decoder) {
    reading *r = decoder->state;
    if (r->jpeg.mem) r->lib.jpeg_destroy_decompress(&r->jpeg);
    free(r->inks);
    free(r);
}

static lap_status read_header(lap_picture_decoder *decoder, lap_error *error) {
    reading *r = decoder->state;
    r->jpeg.err = r->lib.jpeg_std_error(&r->errors);
    r->jpeg.client_data = r;
    r->errors.error_exit = on_error;
    r->errors.emit_message = on_message;
    r->progress.progress_monitor = on_progress;
    if (setjmp(r->failed)) return LAP_FAIL_AS(error, r->error);
    r->lib.jpeg_CreateDecompress(&r->jpeg, JPEG_LIB_VERSION, sizeof r->jpeg);
    r->jpeg.progress = &r->progress;
    r->lib.jpeg_mem_src(&r->jpeg, decoder->data, decoder->size);
    r->lib.jpeg_save_markers(&r->jpeg, JPEG_APP0 + 1, 0xffff);
    r->lib.jpeg_read_header(&r->jpeg, TRUE);
    r->in_only_scan = !r->lib.jpeg_has_multiple_scans(&r->jpeg) && !r->jpeg.arith_code;
    return LAP_OK;
}

lap_status lap_jpeg_open(lap_picture_decoder *decoder, lap_error *error) {
    reading *r = decoder->state = calloc(1, sizeof *r);
    if (!r) return LAP_NO_MEMORY(error);
    decoder->read_row = read_row;
    decoder->close = close_jpeg;
    if (!load(&r->lib)) return missing(error);
    LAP_TRY(read_header(decoder, error));
    decoder->width = r->jpeg.image_width;
    decoder->height = r->jpeg.image_height;
    for (jpeg_saved_marker_ptr marker = r->jpeg.marker_list; marker && !decoder->exif; marker = marker->next)
        if (marker->data_length > sizeof LAP_EXIF_MARK &&
            memcmp(marker->data, LAP_EXIF_MARK, sizeof LAP_EXIF_MARK) == 0) {
            decoder->exif = marker->data + sizeof LAP_EXIF_MARK;
            decoder->exif_size = marker->data_length - sizeof LAP_EXIF_MARK;
        }
    if (r->jpeg.out_color_space != JCS_CMYK)
        r->jpeg.out_color_space = JCS_RGB;
    else if (!(r->inks = calloc(r->jpeg.image_width, CMYK)))
        return LAP_NO_MEMORY(error);
    return LAP_OK;
}
#else
lap_status lap_jpeg_open(lap_picture_decoder *decoder, lap_error *error) {
    (void)decoder;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "this build has no libjpeg; build with its headers, or convert the picture to PPM");
}
#endif
