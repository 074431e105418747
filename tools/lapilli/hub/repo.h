// The main branch of one repository, as the hub lists it or, failing that, as the cache has it.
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
    lap_error offline; // why `files` are only the cached ones; LAP_OK if the hub listed them
} lap_repo;

// Close the repository even if this fails.
lap_status lap_repo_open(lap_arena *arena, const char *id, lap_repo *repo, lap_error *error);
void lap_repo_close(lap_repo *repo);

// Brings one of `files` into the cache, unless it is there.
lap_status lap_repo_fetch(lap_repo *repo, const char *file, lap_error *error);
lap_status lap_repo_path(const lap_repo *repo, const char *file, const char **path, lap_error *error);
// Makes this commit the one that is used offline. Call it once its files are all there.
lap_status lap_repo_remember(const lap_repo *repo, lap_error *error);

#endif
