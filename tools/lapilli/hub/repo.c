#include "hub/repo.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/json.h"
#include "hub/download.h"
#include "output.h"

#define MAX_LISTING_BYTES (16 * LAP_MIB)

static bool is_repo_id(const char *id) {
    size_t org = strspn(id, LAP_NAME_CHARACTERS);
    return id[org] == '/' && !id[org + 1 + strspn(id + org + 1, LAP_NAME_CHARACTERS)] && !strstr(id, "--") &&
           lap_cache_is_name(id);
}

static bool is_offline(void) {
    static const char *const truths[] = {"1", "on", "yes", "true"};
    const char *value = lap_setting("HF_HUB_OFFLINE");
    for (size_t i = 0; value && i < LAP_COUNT(truths); i++)
        if (strcasecmp(value, truths[i]) == 0) return true;
    return false;
}

static lap_status keep_listing(void *user, const lap_response *response, const char *data, size_t size,
                               lap_error *error) {
    (void)response;
    lap_bytes *body = user;
    if (body->count + size > MAX_LISTING_BYTES)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "the hub's list of files is longer than %s",
                        lap_size(MAX_LISTING_BYTES).text);
    return lap_bytes_append(body, data, size) ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status read_listing(lap_repo *repo, const lap_bytes *body, lap_error *error) {
    const lap_json *root;
    if (lap_json_parse(repo->arena, body->count ? body->items : "", body->count, &root, NULL) != LAP_OK)
        root = NULL;
    const lap_json *files = lap_json_get(root, "siblings");
    repo->commit = lap_json_string(lap_json_get(root, "sha"));
    if (!repo->commit || !lap_cache_is_hash(repo->commit) || !lap_json_is(files, LAP_JSON_ARRAY))
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "%s did not answer with the commit and files of %s; check HF_ENDPOINT and any proxy",
                        repo->http.endpoint, repo->id);
    for (size_t i = 0; i < files->count; i++) {
        const char *name = lap_json_string(lap_json_get(lap_json_at(files, i), "rfilename"));
        if (name && lap_cache_is_name(name) && !LAP_PUSH(&repo->files, name)) return LAP_NO_MEMORY(error);
    }
    return LAP_OK;
}

static lap_status list_online(lap_repo *repo, lap_error *error) {
    if (is_offline()) return LAP_FAIL(error, LAP_ERROR_IO, "HF_HUB_OFFLINE is set; unset it to download");
    LAP_TRY(lap_http_open(repo->arena, &repo->http, error));
    lap_bytes body = {0};
    lap_request request = {
        .url = lap_arena_format(repo->arena, "%s/api/models/%s/revision/main", repo->http.endpoint, repo->id),
        .receive = keep_listing,
        .user = &body,
    };
    if (!request.url) return LAP_NO_MEMORY(error);
    lap_response response;
    lap_status status = lap_http_send(&repo->http, request, repo->id, &response, error);
    if (status == LAP_OK) status = read_listing(repo, &body, error);
    free(body.items);
    return status;
}

lap_status lap_repo_open(lap_arena *arena, const char *id, lap_repo *repo, lap_error *error) {
    *repo = (lap_repo){.arena = arena, .id = id};
    if (!is_repo_id(id))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "'%s' is no repository name; write hf:ORG/REPO[/FILE]",
                        id);
    LAP_TRY(lap_cache_open(arena, id, &repo->cache, error));
    if (list_online(repo, &repo->offline) == LAP_OK) return LAP_OK;

    repo->files.count = 0;
    LAP_TRY(lap_cache_list(&repo->cache, &repo->commit, &repo->files, error));
    if (!repo->files.count && is_offline())
        return LAP_FAIL(error, LAP_ERROR_IO, "%s is not in the cache, and %s", id, repo->offline.message);
    if (!repo->files.count) return LAP_FAIL(error, LAP_ERROR_IO, "%s", repo->offline.message);
    if (!is_offline()) lap_note("used the cached %s, because %s", id, repo->offline.message);
    return LAP_OK;
}

void lap_repo_close(lap_repo *repo) {
    lap_http_close(&repo->http);
    free(repo->files.items);
}

lap_status lap_repo_path(const lap_repo *repo, const char *file, const char **path, lap_error *error) {
    *path = lap_arena_format(repo->arena, "%s/snapshots/%s/%s", repo->cache.folder, repo->commit, file);
    return *path ? LAP_OK : LAP_NO_MEMORY(error);
}

// The caller holds the blob's lock, which another process may have held to download it.
static lap_status fetch_blob(lap_repo *repo, const lap_download *download, const char *etag, const char *path,
                             lap_error *error) {
    if (!lap_path_is_file(download->path)) LAP_TRY(lap_download_run(&repo->http, download, error));
    return lap_cache_link(&repo->cache, path, etag, error);
}

lap_status lap_repo_fetch(lap_repo *repo, const char *file, lap_error *error) {
    const char *path, *escaped = lap_url_escape(repo->arena, file);
    LAP_TRY(lap_repo_path(repo, file, &path, error));
    if (repo->offline.status != LAP_OK || lap_path_is_file(path)) return LAP_OK;
    if (!escaped) return LAP_NO_MEMORY(error);
    lap_download download = {
        .name = lap_path_join(repo->arena, repo->id, file),
        .url = lap_arena_format(repo->arena, "%s/%s/resolve/%s/%s", repo->http.endpoint, repo->id,
                                repo->commit, escaped),
    };
    if (!download.name || !download.url) return LAP_NO_MEMORY(error);

    lap_response head;
    LAP_TRY(lap_http_send(&repo->http, (lap_request){.url = download.url}, download.name, &head, error));
    if (!lap_cache_is_hash(head.etag) || head.size < 0)
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "%s gave no usable ETag and size for %s; check HF_ENDPOINT and any proxy",
                        repo->http.endpoint, download.name);
    download.size = head.size;
    int lock;
    LAP_TRY(lap_cache_lock_blob(&repo->cache, head.etag, &download.path, &lock, error));
    lap_status status = fetch_blob(repo, &download, head.etag, path, error);
    close(lock);
    return status;
}

lap_status lap_repo_remember(const lap_repo *repo, lap_error *error) {
    return lap_cache_set_main(&repo->cache, repo->commit, error);
}
