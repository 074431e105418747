#include "hub/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"
#include "os/output.h"

#define CANNOT_WRITE(error, path)                                                              \
    LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: %s; HF_HOME can name another cache", path, \
             strerror(errno))

enum { MAX_HASH = 128, MAX_DEPTH = 8 };

bool lap_cache_is_hash(const char *text) {
    size_t length = strspn(text, LAP_HASH_CHARACTERS);
    return length > 0 && length <= MAX_HASH && !text[length];
}

bool lap_cache_is_name(const char *text) {
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        size_t length = strcspn(text, "/");
        if (length == strspn(text, ".") || length > NAME_MAX) return false;
        for (; length > 0; length--, text++)
            if ((unsigned char)*text < ' ') return false;
        if (!*text++) return true;
    }
    return false;
}

lap_status lap_cache_open(lap_arena *arena, const char *repo_id, lap_cache *cache, lap_error *error) {
    const char *root, *variable = lap_setting("HF_HUB_CACHE") ? "HF_HUB_CACHE" : "HUGGINGFACE_HUB_CACHE";
    LAP_TRY(lap_setting_path(arena, variable, "hub", &root, error));
    int org = (int)strcspn(repo_id, "/");
    const char *name = lap_arena_format(arena, "models--%.*s--%s", org, repo_id, repo_id + org + 1);
    if (!name) return LAP_NO_MEMORY(error);
    *cache = (lap_cache){arena, lap_path_join(arena, root, name),
                         lap_arena_format(arena, "%s/.locks/%s", root, name)};
    return cache->folder && cache->locks ? LAP_OK : LAP_NO_MEMORY(error);
}

// False if memory runs out. The first `root_length` characters of each path are left out of its name.
static bool list_folder(lap_arena *arena, const char *path, size_t root_length, lap_names *files) {
    DIR *folder = opendir(path);
    if (!folder) return true;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        const char *child = lap_arena_format(arena, "%s/%s", path, entry->d_name);
        ok = child != NULL;
        if (!ok || !lap_cache_is_name(child + root_length)) continue;
        ok = lap_path_is_file(child) ? LAP_PUSH(files, child + root_length)
                                     : list_folder(arena, child, root_length, files);
    }
    closedir(folder);
    return ok;
}

static lap_status read_ref(const lap_cache *cache, const char *name, const char **commit, lap_error *error) {
    char *text = LAP_NEW(cache->arena, char, MAX_HASH + 1);
    const char *ref = lap_arena_format(cache->arena, "%s/refs/%s", cache->folder, name);
    if (!text || !ref) return LAP_NO_MEMORY(error);
    lap_read_trimmed(ref, text, MAX_HASH + 1);
    *commit = lap_cache_is_hash(text) ? text : NULL;
    return LAP_OK;
}

lap_status lap_cache_read_main(const lap_cache *cache, const char **commit, lap_error *error) {
    return read_ref(cache, "main", commit, error);
}

// Whether a branch or a tag names the commit. In doubt, it does.
static bool is_named(const lap_cache *cache, const char *commit) {
    const char *refs = lap_path_join(cache->arena, cache->folder, "refs"), *named;
    lap_names names = {0};
    bool found = !refs || !list_folder(cache->arena, refs, strlen(refs) + 1, &names);
    for (size_t i = 0; !found && i < names.count; i++)
        found = read_ref(cache, names.items[i], &named, NULL) || (named && strcmp(named, commit) == 0);
    free(names.items);
    return found;
}

static const char *snapshot_of(const lap_cache *cache, const char *commit) {
    return lap_arena_format(cache->arena, "%s/snapshots/%s", cache->folder, commit);
}

typedef struct dated {
    const char *commit;
    double time;
} dated;

static int later_first(const void *a, const void *b) {
    double first = ((const dated *)a)->time, second = ((const dated *)b)->time;
    return (first < second) - (first > second);
}

lap_status lap_cache_commits(const lap_cache *cache, lap_names *commits, lap_error *error) {
    const char *head, *all = snapshot_of(cache, "");
    if (!all) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_cache_read_main(cache, &head, error));
    DIR *folder = head ? opendir(all) : NULL;
    if (!folder) return LAP_OK;
    LAP_LIST(dated) found = {0};
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        const char *path = snapshot_of(cache, entry->d_name);
        struct stat facts;
        ok = path != NULL;
        if (!ok || !lap_cache_is_hash(entry->d_name) || stat(path, &facts) != 0) continue;
        double time = (double)facts.st_mtim.tv_sec + (double)facts.st_mtim.tv_nsec * 1e-9;
        if (strcmp(entry->d_name, head) == 0)
            ok = LAP_PUSH(&found, (dated){head, INFINITY});
        else if (!is_named(cache, entry->d_name))
            ok = LAP_PUSH(&found, (dated){lap_path_name(path), time});
    }
    closedir(folder);
    if (found.count) qsort(found.items, found.count, sizeof *found.items, later_first);
    for (size_t i = 0; ok && i < found.count; i++) ok = LAP_PUSH(commits, found.items[i].commit);
    free(found.items);
    return ok ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_cache_list(const lap_cache *cache, const char *commit, lap_names *files, lap_error *error) {
    const char *snapshot = snapshot_of(cache, commit);
    return snapshot && list_folder(cache->arena, snapshot, strlen(snapshot) + 1, files)
               ? LAP_OK
               : LAP_NO_MEMORY(error);
}

// Makes the folders that lead to `path`.
static lap_status make_way(lap_arena *arena, const char *path, lap_error *error) {
    const char *folder = path ? lap_path_folder(arena, path) : NULL;
    if (!folder) return LAP_NO_MEMORY(error);
    if (lap_path_is_folder(folder)) return LAP_OK;
    if (strlen(folder) < strlen(path)) LAP_TRY(make_way(arena, folder, error));
    return mkdir(folder, 0777) == 0 || errno == EEXIST ? LAP_OK : CANNOT_WRITE(error, folder);
}

lap_status lap_cache_set_main(const lap_cache *cache, const char *commit, lap_error *error) {
    const char *ref = lap_path_join(cache->arena, cache->folder, "refs/main");
    const char *draft = lap_arena_format(cache->arena, "%s/.main.%d", cache->folder, (int)getpid());
    if (!ref || !draft) return LAP_NO_MEMORY(error);
    char known[MAX_HASH + 1];
    lap_read_trimmed(ref, known, sizeof known);
    if (strcmp(known, commit) == 0) return LAP_OK; // so a complete cache may be read-only

    LAP_TRY(make_way(cache->arena, ref, error));
    FILE *file = fopen(draft, "w");
    if (!file) return CANNOT_WRITE(error, ref);
    bool written = fputs(commit, file) >= 0;
    if (fclose(file) == 0 && written && rename(draft, ref) == 0) return LAP_OK;
    lap_status status = CANNOT_WRITE(error, ref);
    unlink(draft);
    return status;
}

lap_status lap_cache_lock_blob(const lap_cache *cache, const char *etag, const char **blob, int *lock,
                               lap_error *error) {
    const char *path = lap_arena_format(cache->arena, "%s/%s.lock", cache->locks, etag);
    *blob = lap_arena_format(cache->arena, "%s/blobs/%s", cache->folder, etag);
    LAP_TRY(make_way(cache->arena, *blob, error));
    LAP_TRY(make_way(cache->arena, path, error));
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*lock < 0) return CANNOT_WRITE(error, path);
    flock(*lock, LOCK_EX); // where a file system has no locks, go on without
    return LAP_OK;
}

static lap_status copy(const char *blob, const char *path, lap_error *error) {
    lap_file file;
    LAP_TRY(lap_file_map(blob, &file, error));
    lap_status status = lap_output_whole(path, file.data, file.size, error);
    lap_file_unmap(&file);
    return status;
}

lap_status lap_cache_place(const lap_cache *cache, const char *blob, bool is_new, const char *path,
                           lap_error *error) {
    // A relative link lets the cache be moved.
    const char *target = blob + strlen(cache->folder) + 1;
    for (const char *c = path + strlen(cache->folder) + 1; target && *c; c++)
        if (*c == '/') target = lap_arena_format(cache->arena, "../%s", target);
    if (!target) return LAP_NO_MEMORY(error);
    LAP_TRY(make_way(cache->arena, path, error));
    if (lap_path_is_file(path)) return LAP_OK;
    unlink(path); // a link whose blob was deleted
    if (!lap_setting_is_on("HF_HUB_DISABLE_SYMLINKS") && symlink(target, path) == 0) return LAP_OK;
    if (!is_new) return copy(blob, path, error);
    return rename(blob, path) == 0 ? LAP_OK : CANNOT_WRITE(error, path);
}
