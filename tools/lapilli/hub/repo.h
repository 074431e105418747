// One commit of a repository: its main branch as the hub lists it, or a snapshot in the cache.
#ifndef LAP_CLI_HUB_REPO_H
#define LAP_CLI_HUB_REPO_H

#include "hub/cache.h"
#include "hub/http.h"

typedef struct lap_repo {
    lap_arena *arena;
    const char *id; // "ORG/REPO"
    const char *commit;
    lap_names files;
    lap_cache cache;
    lap_http http;
    bool online; // or `files` are only the cached ones
} lap_repo;

// Close the repository even if this fails.
lap_status lap_repo_open(lap_arena *arena, const char *id, lap_repo *repo, lap_error *error);
void lap_repo_close(lap_repo *repo);

// These two set the commit and its files. A hurried request gives up within seconds.
lap_status lap_repo_list_online(lap_repo *repo, bool hurried, lap_error *error);
lap_status lap_repo_list_cached(lap_repo *repo, const char *commit, lap_error *error);

// Brings one of `files` into the cache, unless it is there. `is_gguf_model` is as in lap_download.
lap_status lap_repo_fetch(lap_repo *repo, const char *file, bool is_gguf_model, lap_error *error);
lap_status lap_repo_path(const lap_repo *repo, const char *file, const char **path, lap_error *error);
// Makes this commit the first that is tried offline, and the only one for huggingface_hub. Call it once its
// files are there. Unless they are a whole model, a commit of which the cache has other files keeps its
// place.
lap_status lap_repo_remember(const lap_repo *repo, bool whole_model, lap_error *error);

#endif
