// Chooses the files of a repository that a command needs.
#include "hub/hub.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "hub/model_files.h"
#include "hub/repo.h"
#include "lapilli/model.h"
#include "lapilli/module.h"
#include "os/file.h"
#include "output.h"
#include "pictures/config.h"

#define SCHEME "hf:"
#define DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define PART_LENGTH (sizeof "-00001-of-00002" - 1)
#define INDEX_ENDING ".index.json"

// Best first. A GGUF comes between the two lists.
static const char *const weights_names[] = {"model.safetensors", "model.safetensors" INDEX_ENDING,
                                            "consolidated.00.pth", NULL};
static const char *const older_weights_names[] = {"pytorch_model.bin", "pytorch_model.bin" INDEX_ENDING,
                                                  NULL};

// A folder of the repository, "" or "name/", as the start of a longer text.
typedef struct folder {
    const char *text;
    int length;
} folder;

static folder folder_of(const char *file) {
    return (folder){file, (int)(lap_path_name(file) - file)};
}

static bool holds(folder place, const char *file) {
    return strncmp(file, place.text, (size_t)place.length) == 0;
}

// The repository's own spelling of the file, or NULL if it has none.
static const char *find(const lap_repo *repo, folder place, const char *name) {
    for (size_t i = 0; i < repo->files.count; i++) {
        const char *file = repo->files.items[i];
        if (holds(place, file) && strcmp(file + place.length, name) == 0) return file;
    }
    return NULL;
}

static const char *find_first(const lap_repo *repo, folder place, const char *const *names) {
    const char *file = NULL;
    for (; *names && !file; names++) file = find(repo, place, *names);
    return file;
}

static lap_status lacks(const lap_repo *repo, const char *what, lap_error *error) {
    if (repo->online) return LAP_FAIL(error, LAP_ERROR_IO, "%s has no %s", repo->id, what);
    return LAP_FAIL(error, LAP_ERROR_IO, "the cache has no %s of %s", what, repo->id);
}

// Where "-00001-of-00002" starts in the name of a part, or NULL.
static const char *part_of(const char *file) {
    const char *dot = strrchr(file, '.');
    if (!dot || (size_t)(dot - file) < PART_LENGTH) return NULL;
    return fnmatch("-" DIGITS "-of-" DIGITS ".*", dot - PART_LENGTH, 0) == 0 ? dot - PART_LENGTH : NULL;
}

static bool is_gguf(const char *file) {
    return lap_path_ends_with(file, ".gguf");
}

// The weights of transformers, or their index, which config.json describes.
static bool is_transformers(const char *file) {
    const char *name = lap_path_name(file);
    return strstr(name, ".safetensors") || fnmatch("pytorch_model*.bin*", name, 0) == 0;
}

static bool is_weights(const char *file) {
    return is_gguf(file) || is_transformers(file) || lap_path_ends_with(file, ".pth") ||
           lap_is_program_name(file);
}

static lap_status fetch_needed(lap_repo *repo, folder place, const char *name, lap_hub_need need,
                               lap_error *error) {
    if (!name) return LAP_NO_MEMORY(error);
    const char *file = find(repo, place, name);
    if (!file) return lacks(repo, name, error);
    return lap_repo_fetch(repo, file, need == LAP_HUB_MODEL && is_gguf(file), error);
}

static lap_status fetch_any(lap_repo *repo, folder place, const char *const *names, lap_error *error) {
    for (; *names; names++) {
        const char *file = find(repo, place, *names);
        if (file) LAP_TRY(lap_repo_fetch(repo, file, false, error));
    }
    return LAP_OK;
}

static lap_status fetch_parts(lap_repo *repo, const char *file, lap_hub_need need, lap_error *error) {
    const char *part = part_of(file), *of = strchr(part + 1, '-');
    for (long number = 1; number <= strtol(of + strlen("-of-"), NULL, 10); number++) {
        const char *name =
            lap_arena_format(repo->arena, "%.*s-%05ld%s", (int)(part - file), file, number, of);
        LAP_TRY(fetch_needed(repo, folder_of(""), name, need, error));
    }
    return LAP_OK;
}

static lap_status fetch_shards(lap_repo *repo, const char *index, lap_error *error) {
    const char *path;
    const lap_json *root;
    LAP_TRY(lap_repo_path(repo, index, &path, error));
    LAP_TRY(lap_json_read(repo->arena, path, &root, error));
    const lap_json *map = lap_json_get(root, "weight_map");
    for (size_t i = 0; lap_json_is(map, LAP_JSON_OBJECT) && i < map->count; i++) {
        const char *shard = lap_json_string(&map->members[i].value);
        if (shard) LAP_TRY(fetch_needed(repo, folder_of(index), shard, LAP_HUB_MODEL, error));
    }
    return LAP_OK;
}

typedef struct program_files {
    lap_repo *repo;
    folder place;
} program_files;

// A lap_name_visitor.
static lap_status fetch_data_file(void *user, const char *name, lap_error *error) {
    const program_files *program = user;
    return fetch_needed(program->repo, program->place, name, LAP_HUB_MODEL, error);
}

static lap_status fetch_data(lap_repo *repo, const char *program, lap_error *error) {
    const char *path;
    LAP_TRY(lap_repo_path(repo, program, &path, error));
    return lap_module_list_data(path, fetch_data_file, &(program_files){repo, folder_of(program)}, error);
}

static lap_status fetch_with_parts(lap_repo *repo, const char *file, lap_hub_need need, lap_error *error) {
    const char *part = part_of(file);
    if (!part) {
        LAP_TRY(fetch_needed(repo, folder_of(""), file, need, error));
        if (lap_is_program_name(file)) return fetch_data(repo, file, error);
        return lap_path_ends_with(file, INDEX_ENDING) ? fetch_shards(repo, file, error) : LAP_OK;
    }
    const char *index =
        lap_arena_format(repo->arena, "%.*s%s" INDEX_ENDING, (int)(part - file), file, part + PART_LENGTH);
    if (!index) return LAP_NO_MEMORY(error);
    LAP_TRY(fetch_any(repo, folder_of(""), (const char *const[]){index, NULL}, error));
    return fetch_parts(repo, file, need, error);
}

static lap_status check_config(const lap_repo *repo, folder place, lap_error *error) {
    const char *file = find(repo, place, "config.json"), *path;
    if (!file) return lacks(repo, "config.json", error);
    if (!repo->online) return LAP_OK;
    lap_file config;
    LAP_TRY(lap_repo_path(repo, file, &path, error));
    LAP_TRY(lap_file_map(path, &config, error));
    lap_status status = lap_model_check_settings(config.data, config.size, error);
    lap_file_unmap(&config);
    if (status != LAP_OK) lap_error_prefix(error, "%s/%s", repo->id, file);
    return status;
}

// One for each model: a split GGUF counts by its first part, and a vision projector is no model.
static bool is_gguf_model(const char *file) {
    const char *part = part_of(file);
    return is_gguf(file) && !strstr(lap_path_name(file), "mmproj") &&
           (!part || fnmatch("-00001-*", part, 0) == 0);
}

// The only GGUF, or else the older weights of transformers.
static lap_status choose_other(const lap_repo *repo, folder place, lap_hub_need need, const char **chosen,
                               lap_error *error) {
    char list[sizeof error->message * 2 / 3] = "";
    size_t count = 0, listed = 0;
    for (size_t i = 0; i < repo->files.count; i++) {
        const char *file = repo->files.items[i];
        if (!holds(place, file) || !is_gguf_model(file)) continue;
        *chosen = file;
        count++;
        size_t used = strlen(list);
        if (used + strlen(", ") + strlen(file) < sizeof list)
            snprintf(list + used, sizeof list - used, "%s%s", listed++ ? ", " : "", file);
    }
    if (count == 0 && need == LAP_HUB_MODEL) *chosen = find_first(repo, place, older_weights_names);
    if (!*chosen)
        return lacks(repo, need == LAP_HUB_MODEL ? "safetensors, PyTorch or GGUF model" : "tokenizer", error);
    if (count <= 1) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s has %zu GGUF models; name one as hf:%s/FILE, from %s%s",
                    repo->id, count, repo->id, list, listed < count ? " and others" : "");
}

static lap_status find_folder(const lap_repo *repo, const char *name, folder *place, lap_error *error) {
    const char *prefix = *name ? lap_arena_format(repo->arena, "%s/", name) : "";
    if (!prefix) return LAP_NO_MEMORY(error);
    *place = folder_of(prefix);
    for (size_t i = 0; i < repo->files.count; i++)
        if (holds(*place, repo->files.items[i])) return LAP_OK;
    return lacks(repo, *name ? name : "files", error);
}

// `wanted` is a file or a folder of the repository, or "". A file such as config.json stands for its folder.
static lap_status choose(const lap_repo *repo, const char *wanted, lap_hub_need need, const char **chosen,
                         lap_error *error) {
    folder place = folder_of(wanted);
    *chosen = find(repo, place, lap_path_name(wanted));
    if (!*chosen)
        LAP_TRY(find_folder(repo, wanted, &place, error));
    else if (!lap_is_listed(lap_settings_files, lap_path_name(*chosen)))
        return LAP_OK;
    *chosen = find_first(repo, place, need == LAP_HUB_MODEL ? weights_names : lap_tokenizer_files);
    return *chosen ? LAP_OK : choose_other(repo, place, need, chosen, error);
}

// Meta's download of Llama 2 has one tokenizer above the folders of the models.
static folder tokenizer_folder(const lap_repo *repo, const char *file) {
    folder place = folder_of(file);
    if (!place.length || !lap_path_ends_with(file, ".pth") || find_first(repo, place, lap_tokenizer_files))
        return place;
    do place.length--;
    while (place.length && file[place.length - 1] != '/');
    return place;
}

// The file that was chosen comes last, so a snapshot that has it has the rest too. Offline this changes
// nothing, and says whether the snapshot will do.
static lap_status fetch(lap_repo *repo, const char *wanted, lap_hub_need need, const char **path,
                        lap_error *error) {
    const char *file;
    LAP_TRY(choose(repo, wanted, need, &file, error));
    if (!is_gguf(file)) {
        folder place = folder_of(file), tokenizers = tokenizer_folder(repo, file);
        LAP_TRY(fetch_any(repo, place, lap_settings_files, error));
        if (need == LAP_HUB_MODEL && is_transformers(file)) LAP_TRY(check_config(repo, place, error));
        LAP_TRY(fetch_any(repo, tokenizers, lap_settings_files, error));
        LAP_TRY(fetch_any(repo, tokenizers, lap_tokenizer_files, error));
        if (need == LAP_HUB_TOKENIZER && is_weights(file))
            file = find_first(repo, tokenizers, lap_tokenizer_files);
        if (!file) return lacks(repo, "tokenizer", error);
    }
    if (fnmatch(LAP_EXPORT_FOLDER "/*", file, FNM_PATHNAME) == 0)
        LAP_TRY(fetch_any(repo, folder_of(""), lap_settings_files, error));
    LAP_TRY(fetch_with_parts(repo, file, need, error));
    if (repo->online) LAP_TRY(lap_repo_remember(repo, is_weights(file), error));
    return lap_repo_path(repo, file, path, error);
}

// The main branch may have moved on to a commit of which only some files were downloaded, here or by another
// program. `error` says what the first snapshot lacks, even if another will do; it is zeroed if nothing is
// known to be lacking.
static lap_status find_cached(lap_repo *repo, const char *wanted, lap_hub_need need, const char **path,
                              lap_error *error) {
    lap_names commits = {0};
    *error = (lap_error){0};
    lap_status status = lap_cache_commits(&repo->cache, &commits, error) ? LAP_ERROR_MEMORY : LAP_ERROR_IO;
    for (size_t i = 0; status == LAP_ERROR_IO && i < commits.count; i++) {
        lap_error *report = i == 0 ? error : NULL;
        status = lap_repo_list_cached(repo, commits.items[i], report);
        if (status == LAP_OK) status = fetch(repo, wanted, need, path, report);
    }
    free(commits.items);
    return status;
}

static lap_status resolve(lap_repo *repo, const char *wanted, lap_hub_need need, const char **path,
                          lap_error *error) {
    lap_error missing, offline;
    const bool cached = find_cached(repo, wanted, need, path, &missing) == LAP_OK;
    const char *variable = lap_setting_offline(), *other = missing.status ? repo->commit : NULL;
    if (variable)
        lap_error_set(&offline, LAP_ERROR_IO, "%s is set; unset it to download", variable);
    else if (lap_repo_list_online(repo, cached, &offline) == LAP_OK)
        return fetch(repo, wanted, need, path, error);
    if (cached && !variable) lap_note("used the cached %s, because %s", repo->id, offline.message);
    if (cached && other)
        lap_note("the cache lacks files of %s's main branch, so its commit %s was used", repo->id, other);
    if (cached) return LAP_OK;
    if (missing.status == LAP_ERROR_IO)
        return LAP_FAIL(error, LAP_ERROR_IO, "%s, and %s", missing.message, offline.message);
    if (missing.status != LAP_OK) return LAP_FAIL_AS(error, missing);
    if (!variable) return LAP_FAIL_AS(error, offline);
    return LAP_FAIL(error, LAP_ERROR_IO, "%s is not in the cache, and %s", repo->id, offline.message);
}

lap_status lap_hub_resolve(lap_arena *arena, const char *name, lap_hub_need need, const char **path,
                           lap_error *error) {
    *path = name;
    if (strncmp(name, SCHEME, strlen(SCHEME)) != 0) return LAP_OK;
    size_t length = strlen(name) - strlen(SCHEME) - lap_path_ends_with(name, "/");
    char *id = lap_arena_text(arena, name + strlen(SCHEME), length);
    if (!id) return LAP_NO_MEMORY(error);
    char *first = strchr(id, '/'), *second = first ? strchr(first + 1, '/') : NULL;
    if (second) *second = '\0';

    lap_repo repo;
    lap_status status = lap_repo_open(arena, id, &repo, error);
    if (status == LAP_OK) status = resolve(&repo, second ? second + 1 : "", need, path, error);
    lap_repo_close(&repo);
    return status;
}
