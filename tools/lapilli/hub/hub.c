// Chooses the files of a repository that a command needs.
#include "hub/hub.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/json.h"
#include "hub/repo.h"

#define SCHEME "hf:"
#define DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define PART_LENGTH (sizeof "-00001-of-00002" - 1)
#define INDEX_ENDING ".safetensors.index.json"

// Best first. A GGUF is taken only where there is none of these.
static const char *const weights_names[] = {"model.safetensors", "model" INDEX_ENDING, "consolidated.00.pth"};
static const char *const tokenizer_names[] = {"tokenizer.json", "tokenizer.model"};
static const char *const setting_names[] = {
    "config.json",           "generation_config.json",  "params.json",         "added_tokens.json",
    "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
};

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

static const char *find_first(const lap_repo *repo, folder place, const char *const *names, size_t count) {
    const char *file = NULL;
    for (size_t i = 0; i < count && !file; i++) file = find(repo, place, names[i]);
    return file;
}

static lap_status lacks(const lap_repo *repo, const char *what, lap_error *error) {
    if (repo->offline.status == LAP_OK) return LAP_FAIL(error, LAP_ERROR_IO, "%s has no %s", repo->id, what);
    return LAP_FAIL(error, LAP_ERROR_IO, "the cache has no %s of %s, and %s", what, repo->id,
                    repo->offline.message);
}

// Where "-00001-of-00002" starts in the name of a part, or NULL.
static const char *part_of(const char *file) {
    const char *dot = strrchr(file, '.');
    if (!dot || (size_t)(dot - file) < PART_LENGTH) return NULL;
    return fnmatch("-" DIGITS "-of-" DIGITS ".*", dot - PART_LENGTH, 0) == 0 ? dot - PART_LENGTH : NULL;
}

static bool same_model(const char *a, const char *b) {
    const char *a_part = part_of(a), *b_part = part_of(b);
    if (!a_part || !b_part) return strcmp(a, b) == 0;
    return a_part - a == b_part - b && memcmp(a, b, (size_t)(a_part - a)) == 0 &&
           strcmp(strchr(a_part + 1, '-'), strchr(b_part + 1, '-')) == 0;
}

static lap_status fetch_parts(lap_repo *repo, const char *file, lap_error *error) {
    for (size_t i = 0; i < repo->files.count; i++)
        if (same_model(file, repo->files.items[i]))
            LAP_TRY(lap_repo_fetch(repo, repo->files.items[i], error));
    return LAP_OK;
}

static lap_status fetch_any(lap_repo *repo, folder place, const char *const *names, size_t count,
                            lap_error *error) {
    for (size_t i = 0; i < count; i++) {
        const char *file = find(repo, place, names[i]);
        if (file) LAP_TRY(lap_repo_fetch(repo, file, error));
    }
    return LAP_OK;
}

// A shard that the repository lacks is left for the model's loader to report.
static lap_status fetch_shards(lap_repo *repo, const char *index, lap_error *error) {
    const char *path;
    const lap_json *root;
    LAP_TRY(lap_repo_fetch(repo, index, error));
    LAP_TRY(lap_repo_path(repo, index, &path, error));
    LAP_TRY(lap_json_read(repo->arena, path, &root, error));
    const lap_json *map = lap_json_get(root, "weight_map");
    for (size_t i = 0; lap_json_is(map, LAP_JSON_OBJECT) && i < map->count; i++) {
        const char *shard = lap_json_string(&map->members[i].value);
        if (shard) LAP_TRY(fetch_any(repo, folder_of(index), &shard, 1, error));
    }
    return LAP_OK;
}

static lap_status fetch_weights(lap_repo *repo, const char *file, lap_error *error) {
    const char *part = lap_path_ends_with(file, ".safetensors") ? part_of(file) : NULL;
    if (lap_path_ends_with(file, INDEX_ENDING)) return fetch_shards(repo, file, error);
    if (part)
        LAP_TRY(fetch_any(repo, (folder){file, (int)(part - file)}, &(const char *){INDEX_ENDING}, 1, error));
    return fetch_parts(repo, file, error);
}

// One for each model: a split GGUF counts by its first part, and a vision projector is no model.
static bool is_gguf_model(const char *file) {
    const char *part = part_of(file);
    return lap_path_ends_with(file, ".gguf") && !strstr(lap_path_name(file), "mmproj") &&
           (!part || fnmatch("-00001-*", part, 0) == 0);
}

static lap_status choose_gguf(const lap_repo *repo, folder place, lap_hub_need need, const char **chosen,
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
    if (count == 1) return LAP_OK;
    if (count == 0)
        return lacks(repo, need == LAP_HUB_MODEL ? "safetensors, .pth or GGUF model" : "tokenizer", error);
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s has %zu GGUF models; name one as hf:%s/FILE, from %s%s",
                    repo->id, count, repo->id, list, listed < count ? " and others" : "");
}

static bool is_setting(const char *file) {
    for (size_t i = 0; i < LAP_COUNT(setting_names); i++)
        if (strcmp(lap_path_name(file), setting_names[i]) == 0) return true;
    return false;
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
    else if (!is_setting(*chosen))
        return LAP_OK;
    *chosen = need == LAP_HUB_MODEL ? find_first(repo, place, weights_names, LAP_COUNT(weights_names))
                                    : find_first(repo, place, tokenizer_names, LAP_COUNT(tokenizer_names));
    return *chosen ? LAP_OK : choose_gguf(repo, place, need, chosen, error);
}

static lap_status fetch(lap_repo *repo, const char *wanted, lap_hub_need need, const char **path,
                        lap_error *error) {
    const char *file;
    LAP_TRY(choose(repo, wanted, need, &file, error));
    folder place = folder_of(file);
    if (!lap_path_ends_with(file, ".gguf")) {
        LAP_TRY(fetch_any(repo, place, setting_names, LAP_COUNT(setting_names), error));
        LAP_TRY(fetch_any(repo, place, tokenizer_names, LAP_COUNT(tokenizer_names), error));
        if (need == LAP_HUB_TOKENIZER && (strstr(file, ".safetensors") || lap_path_ends_with(file, ".pth")))
            file = find_first(repo, place, tokenizer_names, LAP_COUNT(tokenizer_names));
        if (!file) return lacks(repo, "tokenizer", error);
    }
    LAP_TRY(fetch_weights(repo, file, error));
    LAP_TRY(lap_repo_remember(repo, error));
    return lap_repo_path(repo, file, path, error);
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
    if (status == LAP_OK) status = fetch(&repo, second ? second + 1 : "", need, path, error);
    lap_repo_close(&repo);
    return status;
}
