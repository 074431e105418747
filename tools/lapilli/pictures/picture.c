#include "pictures/picture.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

static const struct format {
    size_t offset;
    const char *signature;
    lap_status (*open)(lap_picture_decoder *decoder, lap_error *error);
    const char *name; // of one that is refused
} formats[] = {
    {0, "\xff\xd8", .open = lap_jpeg_open},
    {0, "\x89PNG\r\n\x1a\n", .open = lap_png_open},
    {0, "P6", .open = lap_ppm_open},
    {4, "ftypavi", .name = "AVIF"},
    {4, "ftyphe", .name = "HEIC"},
    {4, "ftypmif1", .name = "HEIF"},
    {4, "ftypmsf1", .name = "HEIF"},
    {4, "ftypcrx", .name = "Canon's raw format"},
    {4, "ftyp", .name = "MP4 or QuickTime video"},
    {8, "WEBP", .name = "WebP"},
    {0, "GIF8", .name = "GIF"},
    {0, "BM", .name = "BMP"},
    {0, "II*", .name = "TIFF, DNG or a camera's raw format"},
    {0, "MM", .name = "TIFF, DNG or a camera's raw format"},
    {0, "\xff\x0a", .name = "JPEG XL"},
    {4, "JXL ", .name = "JPEG XL"},
    {4, "jP  ", .name = "JPEG 2000"},
    {0, "P5", .name = "PGM"},
    {0, "%PDF", .name = "PDF"},
    {0, "<svg", .name = "SVG"},
};

static lap_status open_decoder(lap_picture_decoder *decoder, lap_error *error) {
    for (const struct format *format = formats; format < formats + LAP_COUNT(formats); format++) {
        const size_t length = strlen(format->signature);
        if (decoder->size < format->offset + length ||
            memcmp(decoder->data + format->offset, format->signature, length) != 0)
            continue;
        if (format->open) return format->open(decoder, error);
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "it is %s, which is not read; convert it to JPEG or PNG", format->name);
    }
    return LAP_FAIL(error, LAP_ERROR_FORMAT, "it is no JPEG, PNG or binary PPM");
}

static lap_status read_header(lap_picture_reader *reader, lap_error *error) {
    lap_picture_decoder *decoder = &reader->decoder;
    int orientation = 1;
    LAP_TRY(open_decoder(decoder, error));
    if (LAP_MIN(decoder->width, decoder->height) < 1 ||
        LAP_MAX(decoder->width, decoder->height) > LAP_MAX_PICTURE_SIDE ||
        decoder->width * decoder->height > LAP_MAX_MEGAPIXELS * 1000000LL)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "it has %lld x %lld pixels; a picture may have 1 to %d a side, and %d million in all",
                        (long long)decoder->width, (long long)decoder->height, LAP_MAX_PICTURE_SIDE,
                        LAP_MAX_MEGAPIXELS);
    if (decoder->exif) LAP_TRY(lap_exif_orientation(decoder->exif, decoder->exif_size, &orientation, error));
    reader->turned = orientation >= 5;
    reader->from_right = orientation % 4 >= 2;
    reader->from_bottom = orientation % 4 == 3 || orientation % 4 == 0;
    reader->width = (int)(reader->turned ? decoder->height : decoder->width);
    reader->height = (int)(reader->turned ? decoder->width : decoder->height);
    reader->line = calloc((size_t)decoder->width, LAP_RGB);
    return reader->line ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status named(const lap_picture_reader *reader, lap_status status, lap_error *error) {
    if (status != LAP_OK) lap_error_prefix(error, "%s", reader->path);
    return status;
}

lap_status lap_picture_open(const char *path, lap_picture_reader *reader, lap_error *error) {
    *reader = (lap_picture_reader){.path = path};
    LAP_TRY(lap_file_map(path, &reader->file, error));
    reader->decoder = (lap_picture_decoder){.data = reader->file.data, .size = reader->file.size};
    return named(reader, read_header(reader, error), error);
}

static void reverse(uint8_t *pixels, int64_t count) {
    for (uint8_t *last = pixels + (count - 1) * LAP_RGB; pixels < last; pixels += LAP_RGB, last -= LAP_RGB) {
        uint8_t kept[LAP_RGB];
        memcpy(kept, pixels, LAP_RGB);
        memcpy(pixels, last, LAP_RGB);
        memcpy(last, kept, LAP_RGB);
    }
}

lap_status lap_picture_next_line(lap_picture_reader *reader, const uint8_t **pixels, int *number,
                                 lap_error *error) {
    lap_picture_decoder *decoder = &reader->decoder;
    const int y = reader->lines_read++;
    LAP_TRY(named(reader, decoder->read_row(decoder, y, reader->line, error), error));
    if (reader->turned ? reader->from_bottom : reader->from_right) reverse(reader->line, decoder->width);
    *number = (reader->turned ? reader->from_right : reader->from_bottom) ? (int)decoder->height - 1 - y : y;
    *pixels = reader->line;
    return LAP_OK;
}

void lap_picture_close(lap_picture_reader *reader) {
    if (reader->decoder.close) reader->decoder.close(&reader->decoder);
    lap_file_unmap(&reader->file);
    free(reader->line);
}

static lap_status read_lines(lap_picture_reader *reader, lap_picture *picture, lap_error *error) {
    const size_t row = (size_t)reader->width * LAP_RGB;
    const size_t along = reader->turned ? row : LAP_RGB, across = reader->turned ? LAP_RGB : row;
    *picture = (lap_picture){reader->width, reader->height, calloc((size_t)reader->height, row)};
    if (!picture->pixels) return LAP_NO_MEMORY(error);
    for (int64_t i = 0; i < reader->decoder.height; i++) {
        const uint8_t *line;
        int number;
        LAP_TRY(lap_picture_next_line(reader, &line, &number, error));
        for (size_t at = 0; at < (size_t)reader->decoder.width; at++)
            memcpy(picture->pixels + (size_t)number * across + at * along, line + at * LAP_RGB, LAP_RGB);
    }
    return LAP_OK;
}

lap_status lap_picture_read(const char *path, lap_picture *picture, lap_error *error) {
    lap_picture_reader reader;
    *picture = (lap_picture){0};
    lap_status status = lap_picture_open(path, &reader, error);
    if (status == LAP_OK) status = read_lines(&reader, picture, error);
    lap_picture_close(&reader);
    return status;
}
