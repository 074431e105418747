#include "hub/repo.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/json.h"
#include "hub/digest.h"
#include "hub/download.h"
#include "os/file.h"
#include "output.h"

#define MAX_LISTING_BYTES (16 * LAP_MIB)

enum { PATIENCE = 10, HURRIED_PATIENCE = 3 }; // seconds

static bool is_repo_id(const char *id) {
    size_t org = strspn(id, LAP_NAME_CHARACTERS);
    return id[org] == '/' && !id[org + 1 + strspn(id + org + 1, LAP_NAME_CHARACTERS)] && !strstr(id, "--") &&
           lap_cache_is_name(id);
}

static long patience(void) {
    return lap_setting_seconds("HF_HUB_ETAG_TIMEOUT", PATIENCE);
}

static lap_status keep_listing(void *user, const lap_response *response, const char *data, size_t size,
                               lap_error *error) {
    lap_bytes *body = user;
    body->count = (size_t)response->received; // a retry starts again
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

lap_status lap_repo_list_online(lap_repo *repo, bool hurried, lap_error *error) {
    repo->online = true;
    repo->files.count = 0;
    LAP_TRY(lap_http_open(repo->arena, &repo->http, error));
    lap_bytes body = {0};
    lap_curl_request request = {
        .url = lap_arena_format(repo->arena, "%s/api/models/%s/revision/main", repo->http.endpoint, repo->id),
        .patience = hurried ? LAP_MIN(patience(), HURRIED_PATIENCE) : patience(),
        .hurried = hurried,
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

lap_status lap_repo_list_cached(lap_repo *repo, const char *commit, lap_error *error) {
    repo->commit = commit;
    repo->online = false;
    repo->files.count = 0;
    return lap_cache_list(&repo->cache, commit, &repo->files, error);
}

lap_status lap_repo_open(lap_arena *arena, const char *id, lap_repo *repo, lap_error *error) {
    *repo = (lap_repo){.arena = arena, .id = id};
    if (!is_repo_id(id))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "'%s' is no repository name; write hf:ORG/REPO[/FILE]",
                        id);
    return lap_cache_open(arena, id, &repo->cache, error);
}

void lap_repo_close(lap_repo *repo) {
    lap_http_close(&repo->http);
    free(repo->files.items);
}

lap_status lap_repo_path(const lap_repo *repo, const char *file, const char **path, lap_error *error) {
    *path = lap_arena_format(repo->arena, "%s/snapshots/%s/%s", repo->cache.folder, repo->commit, file);
    return *path ? LAP_OK : LAP_NO_MEMORY(error);
}

// The caller holds the blob's lock, which another process may have held to download it. huggingface_hub does
// not check the blobs that it leaves.
static lap_status fetch_blob(lap_repo *repo, const lap_download *download, const char *path,
                             lap_error *error) {
    if (lap_path_is_file(path)) return LAP_OK;
    bool is_new = !lap_path_is_file(download->path), sound = false;
    if (!is_new) LAP_TRY(lap_digest_matches(download->path, download->digest, &sound, error));
    if (!is_new && !sound) unlink(download->path);
    if (!sound) LAP_TRY(lap_download_run(&repo->http, download, error));
    return lap_cache_place(&repo->cache, download->path, is_new, path, error);
}

lap_status lap_repo_fetch(lap_repo *repo, const char *file, bool is_gguf_model, lap_error *error) {
    const char *path, *escaped = lap_url_escape(repo->arena, file);
    LAP_TRY(lap_repo_path(repo, file, &path, error));
    if (!repo->online || lap_path_is_file(path)) return LAP_OK;
    if (!escaped) return LAP_NO_MEMORY(error);
    lap_download download = {
        .name = lap_path_join(repo->arena, repo->id, file),
        .url = lap_arena_format(repo->arena, "%s/%s/resolve/%s/%s", repo->http.endpoint, repo->id,
                                repo->commit, escaped),
        .is_gguf_model = is_gguf_model,
    };
    if (!download.name || !download.url) return LAP_NO_MEMORY(error);

    lap_response head;
    lap_curl_request request = {.url = download.url, .patience = patience()};
    LAP_TRY(lap_http_send(&repo->http, request, download.name, &head, error));
    if (!lap_is_digest(head.etag) || head.size < 0)
        return LAP_FAIL(
            error, LAP_ERROR_FORMAT,
            "%s gave no usable ETag (a SHA-1 or SHA-256) and size for %s; check HF_ENDPOINT and any proxy",
            repo->http.endpoint, download.name);
    download.size = head.size;
    download.digest = head.etag;
    int lock;
    LAP_TRY(lap_cache_lock_blob(&repo->cache, head.etag, &download.path, &lock, error));
    lap_status status = fetch_blob(repo, &download, path, error);
    close(lock);
    return status;
}

// Whether the commit that is tried first has files that this one's snapshot lacks.
static lap_status would_hide_files(const lap_repo *repo, bool *hides, lap_error *error) {
    lap_names files = {0};
    const char *head;
    lap_status status = lap_cache_read_main(&repo->cache, &head, error);
    if (status == LAP_OK && head) status = lap_cache_list(&repo->cache, head, &files, error);
    for (size_t i = 0; status == LAP_OK && !*hides && i < files.count; i++) {
        const char *path;
        status = lap_repo_path(repo, files.items[i], &path, error);
        *hides = status == LAP_OK && !lap_path_is_file(path);
    }
    free(files.items);
    return status;
}

lap_status lap_repo_remember(const lap_repo *repo, bool whole_model, lap_error *error) {
    bool hides = false;
    if (!whole_model) LAP_TRY(would_hide_files(repo, &hides, error));
    return hides ? LAP_OK : lap_cache_set_main(&repo->cache, repo->commit, error);
}
