// Which files go with a path, and where they lie on the remote device.
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/hash.h"
#include "hub/model_files.h"
#include "lapilli/module.h"
#include "os/file.h"
#include "pictures/config.h"
#include "remote/transfer.h"

#define PART_PATTERN "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].*"
#define OLDER_WEIGHTS "pytorch_model*.bin*"
#define CASES_INDEX "cases.json"
#define CASE_TENSORS "????????????????.bin"

// A folder's weights are those of the first kind that it has.
static const char *const kinds[] = {"*.safetensors*", "*.pth", "*.gguf", "*.pte", OLDER_WEIGHTS};

static bool matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, FNM_PERIOD) == 0;
}

static char *real_path(lap_arena *arena, const char *path) {
    char *real = realpath(path, NULL), *copy = real ? lap_arena_string(arena, real) : NULL;
    free(real);
    return copy;
}

// `group` tells apart the sets of files that one folder has given, so that none of another set is found
// there.
static lap_status remote_folder(const lap_transfer *transfer, const char *folder, uint64_t group,
                                const char **remote, lap_error *error) {
    const char *real = real_path(transfer->arena, folder);
    if (!real) return LAP_FAIL(error, LAP_ERROR_IO, "cannot open %s: %s", folder, strerror(errno));
    *remote = lap_arena_format(transfer->arena, "%s/files/%016" PRIx64, transfer->link->folder,
                               lap_hash(group, real, strlen(real)));
    return *remote ? LAP_OK : LAP_NO_MEMORY(error);
}

// Links are followed here, since adb would copy them as links.
static lap_status add(lap_transfer *transfer, const char *folder, const char *name, const char *remote,
                      lap_error *error) {
    const char *path = lap_path_join(transfer->arena, folder, name);
    lap_file_pair pair = {path ? real_path(transfer->arena, path) : NULL,
                          lap_path_join(transfer->arena, remote, name)};
    return pair.local && pair.remote && LAP_PUSH(&transfer->pairs, pair) ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status missing(const char *path, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_IO, "cannot copy %s: it does not exist, or is no plain file", path);
}

lap_status lap_transfer_add_file(lap_transfer *transfer, const char *path, const char **remote,
                                 lap_error *error) {
    const char *folder = lap_path_folder(transfer->arena, path), *there;
    if (!folder) return LAP_NO_MEMORY(error);
    if (!lap_path_is_file(path)) return missing(path, error);
    LAP_TRY(remote_folder(transfer, folder, LAP_HASH_START, &there, error));
    LAP_TRY(add(transfer, folder, lap_path_name(path), there, error));
    *remote = transfer->pairs.items[transfer->pairs.count - 1].remote;
    return LAP_OK;
}

// The length of a name up to its part number, or 0 if it has none.
static size_t stem_of(const char *name) {
    for (size_t at = 1; name[0] && name[at]; at++)
        if (matches(PART_PATTERN, name + at)) return at;
    return 0;
}

static bool is_companion(const char *name) {
    return lap_is_listed(lap_settings_files, name) || lap_is_listed(lap_tokenizer_files, name);
}

// `kind` is a pattern for weights, or NULL if only the named file's count.
static bool belongs(const char *other, const char *name, const char *kind) {
    size_t stem = stem_of(name);
    return is_companion(other) || strcmp(other, CASES_INDEX) == 0 || strcmp(other, name) == 0 ||
           (kind && matches(kind, other)) ||
           (stem && stem == stem_of(other) && memcmp(name, other, stem) == 0);
}

static const char *kind_in(struct dirent *const *entries, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(entries[i]->d_name, CASES_INDEX) == 0) return CASE_TENSORS;
    for (size_t k = 0; k < LAP_COUNT(kinds); k++)
        for (int i = 0; i < count; i++)
            if (matches(kinds[k], entries[i]->d_name)) return kinds[k];
    return NULL;
}

// The pattern for the weights that a name in a folder stands for, or NULL if it is only itself and its parts.
static const char *kind_of(const char *name, struct dirent *const *entries, int count) {
    if (!name[0] || strcmp(name, "config.json") == 0 || strcmp(name, "params.json") == 0)
        return kind_in(entries, count);
    if (!matches("*.index.json", name) && !stem_of(name)) return NULL;
    return matches(kinds[0], name) ? kinds[0] : matches(OLDER_WEIGHTS, name) ? OLDER_WEIGHTS : NULL;
}

// Meta's download of Llama 2 has one tokenizer above the folders of the models, and an ONNX export its
// settings, so that folder is copied too.
static lap_status add_above(lap_transfer *transfer, const char *folder, const char **there,
                            lap_error *error) {
    const bool is_export = lap_is_export_folder(folder);
    const char *above = lap_path_join(transfer->arena, folder, "..");
    const char *tokenizer = above ? lap_path_join(transfer->arena, above, "tokenizer.model") : NULL;
    if (!tokenizer) return LAP_NO_MEMORY(error);
    if (!is_export && !lap_path_is_file(tokenizer)) return LAP_OK;
    if (!is_export) LAP_TRY(add(transfer, above, "tokenizer.model", *there, error));
    for (const char *const *name = lap_settings_files; *name; name++) {
        const char *path = lap_path_join(transfer->arena, above, *name);
        if (!path) return LAP_NO_MEMORY(error);
        if (lap_path_is_file(path)) LAP_TRY(add(transfer, above, *name, *there, error));
    }
    *there = lap_path_join(transfer->arena, *there, is_export ? lap_path_name(folder) : "model");
    return *there ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status add_entries(lap_transfer *transfer, const char *folder, const char *name,
                              struct dirent **entries, int count, const char **there, lap_error *error) {
    const char *kind = kind_of(name, entries, count);
    uint64_t group = LAP_HASH_START;
    for (int i = 0; i < count; i++) {
        char *other = entries[i]->d_name;
        const char *path = lap_path_join(transfer->arena, folder, other);
        if (!path) return LAP_NO_MEMORY(error);
        if (belongs(other, name, kind) && lap_path_is_file(path))
            group = lap_hash(group, other, strlen(other) + 1);
        else
            other[0] = '\0';
    }
    if (group == LAP_HASH_START) return LAP_FAIL(error, LAP_ERROR_IO, "%s holds no model", folder);
    LAP_TRY(remote_folder(transfer, folder, group, there, error));
    if (kind == kinds[1] || matches(kinds[1], name) || lap_is_export_folder(folder))
        LAP_TRY(add_above(transfer, folder, there, error));
    for (int i = 0; i < count; i++)
        if (entries[i]->d_name[0]) LAP_TRY(add(transfer, folder, entries[i]->d_name, *there, error));
    return LAP_OK;
}

typedef struct program_folder {
    lap_transfer *transfer;
    const char *here, *there;
} program_folder;

// A lap_name_visitor. A file that is not here may be given with --data.
static lap_status add_data(void *user, const char *name, lap_error *error) {
    const program_folder *f = user;
    const char *path = lap_path_join(f->transfer->arena, f->here, name);
    if (!path) return LAP_NO_MEMORY(error);
    return lap_path_is_file(path) ? add(f->transfer, f->here, name, f->there, error) : LAP_OK;
}

lap_status lap_transfer_add_model(lap_transfer *transfer, const char *path, const char **remote,
                                  lap_error *error) {
    bool is_folder = lap_path_is_folder(path);
    if (!is_folder && !lap_path_is_file(path)) return missing(path, error);
    const char *folder = is_folder ? path : lap_path_folder(transfer->arena, path),
               *name = is_folder ? "" : lap_path_name(path);
    struct dirent **entries;
    int count = folder ? scandir(folder, &entries, NULL, alphasort) : -1;
    if (count < 0)
        return LAP_FAIL(error, LAP_ERROR_IO, "cannot list the files beside %s: %s", path, strerror(errno));
    lap_status status = add_entries(transfer, folder, name, entries, count, remote, error);
    while (count) free(entries[--count]);
    free(entries);
    if (status == LAP_OK && lap_is_module(path))
        status = lap_module_list_data(path, add_data, &(program_folder){transfer, folder, *remote}, error);
    if (status == LAP_OK && !is_folder) *remote = lap_path_join(transfer->arena, *remote, name);
    return status != LAP_OK || *remote ? status : LAP_NO_MEMORY(error);
}
