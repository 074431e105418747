#include "raw.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "os/output.h"

lap_status lap_raw_read(lap_arena *arena, const char *path, const int *order, lap_array *array,
                        lap_error *error) {
    size_t bytes = lap_array_bytes(array);
    char *data = LAP_NEW(arena, char, bytes), *elements = LAP_NEW(arena, char, bytes);
    if (!data || !elements) return LAP_NO_MEMORY(error);
    FILE *file = fopen(path, "rb");
    if (!file) return LAP_FAIL(error, LAP_ERROR_IO, "cannot open %s: %s", path, strerror(errno));
    bool few = fread(data, 1, bytes, file) < bytes, many = fgetc(file) != EOF;
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure) return LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s: %s", path, strerror(failure));
    if (few || many)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s is too %s: its input is %s, which takes %zu bytes", path,
                        few ? "short" : "long", lap_array_type(array).text, bytes);
    lap_array_gather(array, order, data, elements);
    array->data = elements;
    return LAP_OK;
}

lap_status lap_raw_write(const char *path, const lap_array *array, lap_error *error) {
    size_t bytes = lap_array_bytes(array);
    lap_output output;
    lap_status status = lap_output_open(&output, path, bytes, error);
    if (status == LAP_OK) status = lap_output_write(&output, array->data, bytes, error);
    if (status == LAP_OK) status = lap_output_commit(&output, error);
    lap_output_close(&output);
    return status;
}
