// External data: tensors that lie in other files. The model names those, so it must not be able to name a
// file outside its own folder.
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/program.h"

// Some models have a file for each tensor, which is more than a process may have open.
enum { MAX_FILES = 4096, MAX_OPEN_FILES = 64 };

typedef struct data_file {
    const char *location;
    lap_region bytes;
} data_file;

typedef LAP_LIST(data_file) data_files;

static bool climbs(const char *path) {
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/')) return true;
    return false;
}

static lap_status refuse(const char *location, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_FORMAT,
                    "its external data '%.200s' is not a file within the model's folder; put it there, or "
                    "give it as a data file",
                    location);
}

// Gives the entry for a tensor's file, which is new if it has no bytes.
static lap_status enter(data_files *files, const char *location, data_file **entry, lap_error *error) {
    for (size_t i = files->count; i-- > 0;) {
        *entry = &files->items[i];
        if (strcmp((*entry)->location, location) == 0) return LAP_OK;
    }
    if (!*location || *location == '/' || climbs(location) || strlen(location) > LAP_MAX_NAME)
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "its external data '%.200s' is not a path within the model's folder", location);
    if (files->count == MAX_FILES)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "its external data is in more than %d files",
                        MAX_FILES);
    if (!LAP_PUSH(files, (data_file){.location = location})) return LAP_NO_MEMORY(error);
    *entry = &files->items[files->count - 1];
    return LAP_OK;
}

static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

// With links followed, the file must lie below the model's folder. Hugging Face's cache links a model and its
// data into one folder of blobs, so it may also lie right beside the file that the model links to.
static lap_status resolve(lap_arena *arena, const char *model, const char *location, const char **path,
                          lap_error *error) {
    char real[PATH_MAX], home[PATH_MAX];
    const char *folder = lap_path_folder(arena, model);
    *path = folder ? lap_path_join(arena, folder, location) : NULL;
    if (!*path) return LAP_NO_MEMORY(error);
    if (!realpath(*path, real)) return refuse(location, error);
    if (realpath(folder, home) && is_within(real, home)) return LAP_OK;
    size_t length = (size_t)(lap_path_name(real) - real);
    bool is_beside = realpath(model, home) && (size_t)(lap_path_name(home) - home) == length &&
                     strncmp(real, home, length) == 0;
    return is_beside ? LAP_OK : refuse(location, error);
}

// Among the first `count` files, which are the caller's: the one with the location's path, or else its name.
static const lap_file *find_given(const lap_file *files, size_t count, const char *location) {
    const lap_file *found = NULL;
    size_t namesakes = 0;
    for (size_t i = 1; i < count; i++) {
        const char *path = files[i].path;
        if (strcmp(lap_path_name(path), lap_path_name(location)) != 0) continue;
        if (strcmp(path, location) == 0) return &files[i];
        found = &files[i];
        namesakes++;
    }
    return namesakes == 1 ? found : NULL;
}

static lap_status map(lap_program_file *file, size_t given, data_file *data, lap_error *error) {
    const lap_file *found = find_given(file->files.items, given, data->location);
    if (found) data->bytes = (lap_region){found->data, found->size};
    if (found) return LAP_OK;
    if (file->files.items->is_asset)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "it needs its external data '%.200s' as another asset",
                        data->location);
    const char *path;
    LAP_TRY(resolve(&file->arena, file->files.items->path, data->location, &path, error));
    LAP_TRY(lap_program_file_map(file, (lap_location){path, NULL}, &data->bytes, error));
    if (file->files.count > MAX_OPEN_FILES)
        lap_file_close_descriptor(&file->files.items[file->files.count - 1]);
    return LAP_OK;
}

static lap_status map_all(lap_program_file *file, lap_onnx_model *model, data_files *files,
                          lap_error *error) {
    size_t given = file->files.count;
    for (size_t i = 0; i < model->external.count; i++) {
        lap_onnx_tensor *tensor = model->external.items[i];
        data_file *data;
        LAP_TRY(enter(files, tensor->location, &data, error));
        if (!data->bytes.data) LAP_TRY(map(file, given, data, error));
        lap_cursor cursor = lap_cursor_at(data->bytes.data, data->bytes.size, tensor->offset);
        tensor->bytes.data = lap_take(&cursor, tensor->bytes.size);
        if (cursor.failed)
            return LAP_FAIL(
                error, LAP_ERROR_FORMAT,
                "its external data '%.200s' ends before the tensor '%.200s' does; download it again",
                data->location, model->names[tensor->id]);
    }
    if (given > 1 && !model->external.count)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "it has no external data; leave out %s",
                        file->files.items[1].path);
    return LAP_OK;
}

lap_status lap_onnx_map_external(lap_program_file *file, lap_onnx_model *model, lap_error *error) {
    data_files files = {0};
    lap_status status = map_all(file, model, &files, error);
    free(files.items);
    return status;
}

// A file that is there, but as a link that leads outside, is left out, so that nobody copies it along.
static lap_status visit_if_inside(lap_arena *arena, const char *model, const char *location,
                                  lap_name_visitor *visit, void *user, lap_error *error) {
    const char *path;
    lap_status status = resolve(arena, model, location, &path, NULL);
    if (!path) return LAP_NO_MEMORY(error);
    while (strncmp(location, "./", 2) == 0) location += 2;
    return status == LAP_OK || !lap_path_is_file(path) ? visit(user, location, error) : LAP_OK;
}

lap_status lap_onnx_list_external(const lap_file *program, lap_name_visitor *visit, void *user,
                                  lap_error *error) {
    lap_arena arena = {0};
    lap_onnx_model model = {0};
    data_files files = {0};
    data_file *data;
    lap_status status = lap_onnx_read(&arena, (lap_region){program->data, program->size}, &model, error);
    for (size_t i = 0; status == LAP_OK && i < model.external.count; i++)
        status = enter(&files, model.external.items[i]->location, &data, error);
    for (size_t i = 0; status == LAP_OK && i < files.count; i++)
        status = visit_if_inside(&arena, program->path, files.items[i].location, visit, user, error);
    free(files.items);
    lap_onnx_free(&model);
    lap_arena_free(&arena);
    return status;
}
