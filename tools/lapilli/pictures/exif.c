// Which way up a picture is, through libexif. It is loaded for the first picture that has EXIF data.
#include "pictures/decoder.h"

#ifdef LAP_HAVE_EXIF
#include <dlfcn.h>
#include <libexif/exif-data.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "os/library.h"

// clang-format off
#define FUNCTIONS(X)                                                                        \
    X(exif_data_new_from_data) X(exif_data_unref) X(exif_data_get_byte_order)               \
    X(exif_content_get_entry) X(exif_get_short)
// clang-format on

typedef struct libexif {
    FUNCTIONS(LAP_DECLARE_FUNCTION)
} libexif;

static bool load(libexif *lib) {
    void *library =
        lap_library_open((const char *const[]){"libexif.so.12", "libexif.so", "libexif.12.dylib", NULL});
    return library FUNCTIONS(LAP_LOAD_FUNCTION);
}

lap_status lap_exif_orientation(const uint8_t *exif, size_t size, int *orientation, lap_error *error) {
    libexif lib;
    if (!load(&lib))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "to tell which way up it is needs libexif; install it" LAP_PACKAGE(
                            "libexif12", "libexif", "libexif"));
    size = LAP_MIN(size, UINT16_MAX); // libexif reads no more
    uint8_t *marked = malloc(sizeof LAP_EXIF_MARK + size);
    if (!marked) return LAP_NO_MEMORY(error);
    memcpy(marked, LAP_EXIF_MARK, sizeof LAP_EXIF_MARK);
    memcpy(marked + sizeof LAP_EXIF_MARK, exif, size);
    ExifData *data = lib.exif_data_new_from_data(marked, (unsigned)(sizeof LAP_EXIF_MARK + size));
    free(marked);
    if (!data) return LAP_NO_MEMORY(error);
    // Loading has brought the entry to the standard's format.
    const ExifEntry *entry = lib.exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    const int value = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort)
                          ? lib.exif_get_short(entry->data, lib.exif_data_get_byte_order(data))
                          : 1;
    lib.exif_data_unref(data);
    *orientation = value >= 1 && value <= 8 ? value : 1;
    return LAP_OK;
}
#else
lap_status lap_exif_orientation(const uint8_t *exif, size_t size, int *orientation, lap_error *error) {
    (void)exif, (void)size, (void)orientation;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "this build has no libexif to tell which way up it is; build with its headers, or "
                    "convert the picture to PPM");
}
#endif
