#include "os/disk_cache.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "os/file.h"
#include "os/output.h"

// Drivers are known to crash on a damaged cache, so none reaches them unchecked.
typedef struct header {
    char magic[8];
    uint64_t hash; // of the file's name and what follows
} header;

static header header_of(const char *path, const void *data, size_t size) {
    const char *name = lap_path_name(path);
    return (header){{'l', 'a', 'p', 'i', 'l', 'l', 'i', '1'},
                    lap_hash(lap_hash(LAP_HASH_START, name, strlen(name)), data, size)};
}

// `name` in the folder of an environment variable, if that can be made or is there to write in.
static const char *inside(lap_arena *arena, const char *variable, const char *name) {
    const char *folder = getenv(variable);
    if (!folder || folder[0] != '/') return NULL;
    const char *path = lap_path_join(arena, folder, name);
    return path && lap_folder_create(path, NULL) == LAP_OK && access(path, W_OK) == 0 ? path : NULL;
}

// An adb shell has no home to write in, but it can write where its programs are.
static const char *default_folder(lap_arena *arena) {
    const char *folder = getenv("LAPILLI_CACHE"), *home = getenv("HOME");
    if (!folder) folder = inside(arena, "XDG_CACHE_HOME", "lapilli");
    if (!folder && home && lap_path_is_folder(home)) folder = inside(arena, "HOME", ".cache/lapilli");
    if (folder) return folder;
    folder = lap_program_folder(arena);
    return folder ? lap_path_join(arena, folder, "lapilli-cache") : NULL;
}

const char *lap_disk_cache_path(lap_arena *arena, const char *folder, const char *kind, const void *key,
                                size_t key_size) {
    if (!folder) folder = default_folder(arena);
    if (!folder || !folder[0]) return NULL;
    uint64_t hash = lap_hash(lap_hash(LAP_HASH_START, lap_version(), strlen(lap_version())), key, key_size);
    return lap_arena_format(arena, "%s/%s-%016" PRIx64, folder, kind, hash);
}

void lap_disk_cache_read(const char *path, lap_bytes *contents) {
    lap_file file;
    *contents = (lap_bytes){0};
    if (!path || lap_file_map(path, &file, NULL) != LAP_OK) return;
    size_t size = file.size - sizeof(header);
    if (file.size > sizeof(header) && size <= LAP_MAX_DISK_CACHE_BYTES) {
        header expected = header_of(path, file.data + sizeof expected, size);
        if (memcmp(file.data, &expected, sizeof expected) == 0)
            (void)lap_bytes_append(contents, file.data + sizeof expected, size);
    }
    lap_file_unmap(&file);
}

void lap_disk_cache_write(const char *path, const void *data, size_t size) {
    if (!path) return;
    lap_arena arena = {0};
    const char *folder = lap_path_folder(&arena, path);
    if (size > LAP_MAX_DISK_CACHE_BYTES) {
        unlink(path); // the next run starts again, with only what it needs
    } else if (folder && lap_folder_create(folder, NULL) == LAP_OK) {
        header head = header_of(path, data, size);
        lap_output output;
        if (lap_output_open(&output, path, sizeof head + size, NULL) == LAP_OK &&
            lap_output_write(&output, &head, sizeof head, NULL) == LAP_OK &&
            lap_output_write(&output, data, size, NULL) == LAP_OK)
            (void)lap_output_commit(&output, NULL);
        lap_output_close(&output);
    }
    lap_arena_free(&arena);
}
