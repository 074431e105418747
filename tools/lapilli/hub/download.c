#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arith.h"
#include "hub/digest.h"
#include "hub/settings.h"
#include "lapilli/model.h"
#include "os/file.h"
#include "output.h"

#define CANNOT_WRITE(error, path) LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: %s", path, strerror(errno))

enum { PATIENCE = 20, MAX_SHORT_ANSWERS = 5 };
// A GGUF's architecture comes at once, and the types of its tensors after the vocabulary.
enum { FIRST_LOOK = 16 << 10, LAST_LOOK = 16 << 20 };

typedef struct transfer {
    const lap_download *download;
    const char *draft;
    int file;
    int64_t held;   // good bytes in the file
    int64_t looked; // how many of them have been searched for settings
} transfer;

// Bytes that make no sense may have been damaged on the way, which is for the hash to say.
static lap_status look_at_header(transfer *state, lap_error *error) {
    int64_t due = LAP_MIN(LAP_MAX(4 * state->looked, FIRST_LOOK), state->download->size);
    if (state->held < due || state->looked >= LAST_LOOK) return LAP_OK;
    state->looked = state->held;
    void *start = mmap(NULL, (size_t)state->held, PROT_READ, MAP_PRIVATE, state->file, 0);
    if (start == MAP_FAILED) return LAP_OK;
    lap_status status = lap_model_check_settings(start, (size_t)state->held, error);
    munmap(start, (size_t)state->held);
    if (status != LAP_ERROR_UNSUPPORTED) return LAP_OK;
    state->held = 0;
    lap_error_prefix(error, "%s", state->download->name);
    return status;
}

static lap_status receive(void *user, const lap_response *response, const char *data, size_t size,
                          lap_error *error) {
    transfer *state = user;
    const lap_download *download = state->download;
    int64_t at = response->first_byte + response->received;
    if (at == 0) state->held = 0; // the server ignored the range
    if (at != state->held || (int64_t)size > download->size - state->held) {
        state->held = 0;
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "the server sent other bytes for %s than it announced; try again", download->name);
    }
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(state->file, data + done, size - done, state->held);
        if (written < 0) return CANNOT_WRITE(error, download->path);
        done += (size_t)written;
        state->held += written;
    }
    char detail[2 * sizeof(lap_size_text)];
    snprintf(detail, sizeof detail, "of %s", lap_size((uint64_t)download->size).text);
    lap_http_progress(lap_path_name(download->name), (uint64_t)state->held, (uint64_t)download->size, detail);
    return download->is_gguf_model ? look_at_header(state, error) : LAP_OK;
}

// An answer may be complete as far as HTTP can tell, and still short.
static lap_status receive_rest(lap_http *http, transfer *state, lap_error *error) {
    const lap_download *download = state->download;
    lap_curl_request request = {.url = download->url,
                                .from = &state->held,
                                .patience = lap_setting_seconds("HF_HUB_DOWNLOAD_TIMEOUT", PATIENCE),
                                .receive = receive,
                                .user = state};
    for (int answers = 0; state->held < download->size; answers++) {
        if (answers == MAX_SHORT_ANSWERS)
            return LAP_FAIL(error, LAP_ERROR_IO,
                            "the download of %s ended after %s of %s; run again to resume", download->name,
                            lap_size((uint64_t)state->held).text, lap_size((uint64_t)download->size).text);
        lap_status status = lap_http_send(http, request, download->name, &(lap_response){0}, error);
        if (state->held < download->size) LAP_TRY(status);
    }
    return LAP_OK;
}

// Nobody can tell which bytes are the wrong ones, so none of them is kept.
static lap_status receive_whole(lap_http *http, transfer *state, bool *sound, lap_error *error) {
    lap_status status = receive_rest(http, state, error);
    bool trimmed = ftruncate(state->file, state->held) == 0;
    LAP_TRY(status);
    if (!trimmed || fsync(state->file) != 0) return CANNOT_WRITE(error, state->draft);
    LAP_TRY(lap_digest_matches(state->draft, state->download->digest, sound, error));
    if (!*sound) state->held = state->looked = 0;
    return LAP_OK;
}

static lap_status complete(lap_http *http, transfer *state, lap_error *error) {
    bool sound = false;
    LAP_TRY(receive_whole(http, state, &sound, error));
    if (!sound) LAP_TRY(receive_whole(http, state, &sound, error));
    if (!sound)
        return LAP_FAIL(
            error, LAP_ERROR_FORMAT,
            "%s was downloaded twice, and did not match its hash; check HF_ENDPOINT, any proxy and "
            "the disk",
            state->download->name);
    return rename(state->draft, state->download->path) == 0 ? LAP_OK
                                                            : CANNOT_WRITE(error, state->download->path);
}

lap_status lap_download_run(lap_http *http, const lap_download *download, lap_error *error) {
    LAP_TRY(lap_digest_available(error));
    const char *draft = lap_arena_format(http->arena, "%s.incomplete", download->path);
    if (!draft) return LAP_NO_MEMORY(error);
    transfer state = {
        .download = download, .draft = draft, .file = open(draft, O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
    if (state.file < 0) return CANNOT_WRITE(error, draft);
    state.held = lseek(state.file, 0, SEEK_END);
    if (state.held < 0 || state.held > download->size) state.held = 0;

    lap_status status = complete(http, &state, error);
    lap_progress_clear();
    close(state.file);
    if (status != LAP_OK && state.held == 0) unlink(draft);
    return status;
}
