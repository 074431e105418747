#include "import/core/program_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LIST_BYTES = 900 };

lap_status lap_program_file_create(const lap_program_format *format, lap_program_file *file,
                                   lap_error *error) {
    *file = (lap_program_file){.format = format};
    file->contents = lap_arena_alloc(&file->arena, format->contents_size, 1);
    return file->contents ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_program_file_map(lap_program_file *file, lap_location location, lap_region *bytes,
                                lap_error *error) {
    if (!LAP_RESERVE(&file->files, 1)) return LAP_NO_MEMORY(error);
    lap_file *mapped = &file->files.items[file->files.count];
    LAP_TRY(lap_file_open_aligned(location, mapped, error));
    file->files.count++;
    *bytes = (lap_region){mapped->data, mapped->size};
    return LAP_OK;
}

lap_status lap_advise(const lap_program_format *format, lap_status status, lap_error *error) {
    if (status != LAP_ERROR_UNSUPPORTED || !error || lap_error_has_advice(error)) return status;
    lap_error cause = *error;
    return LAP_FAIL(error, status, "%s" LAP_ADVICE "; %s", cause.message, format->advice);
}

static lap_status about(const char *path, lap_status status, lap_error *error) {
    if (status != LAP_OK) lap_error_prefix(error, "%s", path);
    return status;
}

static lap_status add_data(lap_program_file *file, lap_location location, lap_error *error) {
    if (!file->format->add_data)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s takes no data files; leave out %s",
                        file->files.items->path, location.path);
    lap_region data;
    LAP_TRY(lap_program_file_map(file, location, &data, error));
    return about(location.path, file->format->add_data(file, data, error), error);
}

lap_status lap_program_file_open(const lap_program_format *format, const char *path, lap_assets assets,
                                 const char *const *data_paths, lap_program_file *file, lap_error *error) {
    LAP_TRY(lap_program_file_create(format, file, error));
    lap_region program;
    LAP_TRY(lap_program_file_map(file, (lap_location){path, assets.items}, &program, error));
    for (size_t i = 1; i < assets.count; i++)
        LAP_TRY(add_data(file, lap_location_of(&assets.items[i]), error));
    for (; data_paths && *data_paths; data_paths++)
        LAP_TRY(add_data(file, (lap_location){*data_paths, NULL}, error));
    return about(path, lap_advise(format, format->open(file, program, error), error), error);
}

void lap_program_file_close(lap_program_file *file) {
    if (file->contents && file->format->close) file->format->close(file);
    for (size_t i = 0; i < file->files.count; i++) lap_file_unmap(&file->files.items[i]);
    free(file->files.items);
    lap_arena_free(&file->arena);
    *file = (lap_program_file){0};
}

size_t lap_program_metadata(const lap_program_file *file, const char *name, int64_t *integers,
                            size_t capacity) {
    return file->format->metadata ? file->format->metadata(file, name, integers, capacity) : 0;
}

void lap_missing_add(lap_missing *missing, const char *name) {
    for (size_t i = 0; i < missing->count; i++)
        if (strncmp(missing->names[i], name, LAP_MISSING_NAME_BYTES - 1) == 0) return;
    if (missing->count < LAP_MAX_MISSING)
        snprintf(missing->names[missing->count++], LAP_MISSING_NAME_BYTES, "%s", name);
}

lap_status lap_missing_status(const lap_missing *missing, lap_error *error) {
    if (missing->count == 0) return LAP_OK;
    char list[MAX_LIST_BYTES + 2 * LAP_MISSING_NAME_BYTES];
    size_t length = 0, i = 0;
    for (; i < missing->count && length + strlen(missing->names[i]) < MAX_LIST_BYTES - LAP_MISSING_NAME_BYTES;
         i++)
        length +=
            (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "", missing->names[i]);
    if (i < missing->count)
        snprintf(list + length, sizeof list - length, " and %zu more", missing->count - i);
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "it needs %s that Lapilli lacks: %s",
                    missing->count == 1 ? "an operator" : "operators", list);
}
