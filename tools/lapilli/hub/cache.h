// One repository's place in the standard Hugging Face cache:
//
//     models--ORG--REPO/blobs/ETAG               a file's bytes
//     models--ORG--REPO/snapshots/COMMIT/FILE    a link to its blob; where there are no links, the file
//     itself models--ORG--REPO/refs/main                a commit .locks/models--ORG--REPO/ETAG.lock
#ifndef LAP_CLI_HUB_CACHE_H
#define LAP_CLI_HUB_CACHE_H

#include "base/list.h"
#include "hub/settings.h"

#define LAP_HASH_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define LAP_NAME_CHARACTERS LAP_HASH_CHARACTERS "."

typedef LAP_LIST(const char *) lap_names;

typedef struct lap_cache {
    lap_arena *arena;
    const char *folder, *locks;
} lap_cache;

// Whatever a server says passes one of these before it becomes part of a path: a commit, and a
// file's name, which may have folders but cannot climb out of its own.
bool lap_cache_is_hash(const char *text);
bool lap_cache_is_name(const char *text);

lap_status lap_cache_open(lap_arena *arena, const char *repo_id, lap_cache *cache, lap_error *error);

// Adds the commits that have a snapshot: the main branch's, and then, from the latest, those that are no
// other branch's or tag's.
lap_status lap_cache_commits(const lap_cache *cache, lap_names *commits, lap_error *error);
lap_status lap_cache_list(const lap_cache *cache, const char *commit, lap_names *files, lap_error *error);
// NULL if the cache does not know it.
lap_status lap_cache_read_main(const lap_cache *cache, const char **commit, lap_error *error);
lap_status lap_cache_set_main(const lap_cache *cache, const char *commit, lap_error *error);

// Waits for the sole right to write a blob, which lasts until `*lock` is closed.
lap_status lap_cache_lock_blob(const lap_cache *cache, const char *etag, const char **blob, int *lock,
                               lap_error *error);
// Gives `path`, in a snapshot, the blob's bytes. Without links a new blob is moved there, and an old one,
// which other snapshots may need, is copied.
lap_status lap_cache_place(const lap_cache *cache, const char *blob, bool is_new, const char *path,
                           lap_error *error);

#endif
