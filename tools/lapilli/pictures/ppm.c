// Binary PPM, which needs no library and so serves every build.
#include <ctype.h>
#include <string.h>

#include "base/arith.h"
#include "pictures/decoder.h"

// The next number of the header, or 0.
static int64_t read_number(const lap_picture_decoder *decoder, size_t *at) {
    int64_t number = 0;
    for (bool in_comment = false; *at < decoder->size; ++*at) {
        const uint8_t c = decoder->data[*at];
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (!in_comment && !isspace(c)) break;
    }
    for (; *at < decoder->size && isdigit(decoder->data[*at]); ++*at)
        number = LAP_MIN(number * 10 + (decoder->data[*at] - '0'), INT32_MAX);
    return number;
}

static lap_status read_row(lap_picture_decoder *decoder, int y, uint8_t *rgb, lap_error *error) {
    const size_t bytes = (size_t)decoder->width * LAP_RGB;
    if (decoder->size / bytes <= (size_t)y) return LAP_FAIL(error, LAP_ERROR_FORMAT, "it ends early");
    memcpy(rgb, decoder->data + (size_t)y * bytes, bytes);
    return LAP_OK;
}

lap_status lap_ppm_open(lap_picture_decoder *decoder, lap_error *error) {
    size_t at = strlen("P6");
    decoder->width = read_number(decoder, &at);
    decoder->height = read_number(decoder, &at);
    if (read_number(decoder, &at) != UINT8_MAX || at == decoder->size || !isspace(decoder->data[at]))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "it is no PPM of 8 bits a channel");
    decoder->data += at + 1;
    decoder->size -= at + 1;
    decoder->read_row = read_row;
    return LAP_OK;
}
