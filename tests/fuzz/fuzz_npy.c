#include <stdlib.h>

#include "array.h"
#include "fuzz.h"
#include "npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lap_arena arena = {0};
    lap_array array;
    // The elements come from the file, so they cannot outgrow it.
    if (lap_npy_parse(&arena, data, size, &array, &(lap_error){0}) == LAP_OK &&
        lap_array_bytes(&array) > size)
        abort();
    lap_arena_free(&arena);
    return 0;
}
