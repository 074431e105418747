#include <stdlib.h>

#include "fuzz.h"
#include "pictures/resize.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const lap_resizing how = {
        9, 7, (lap_resize_fit)(size % 3), size % 2 ? 1 : 0.8, false, (lap_resize_filter)(size % 5), 0};
    lap_resized resized;
    (void)lap_picture_read_resized(fuzz_write("picture", data, size), &how, &resized, &(lap_error){0});
    free(resized.picture.pixels);
    return 0;
}
