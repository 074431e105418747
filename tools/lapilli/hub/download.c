#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "output.h"

#define CANNOT_WRITE(error, path) LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: %s", path, strerror(errno))

enum { MAX_TRIES = 5 };

typedef struct transfer {
    const lap_download *download;
    int file;
    int64_t held; // good bytes in the file
    bool begun;   // whether this response has given any
} transfer;

static lap_status receive(void *user, const lap_response *response, const char *data, size_t size,
                          lap_error *error) {
    transfer *state = user;
    const lap_download *download = state->download;
    if (!state->begun && response->first_byte == 0) state->held = 0; // the server ignored the range
    if ((!state->begun && response->first_byte != state->held) ||
        (int64_t)size > download->size - state->held) {
        state->held = 0;
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "the server sent other bytes for %s than it announced; try again", download->name);
    }
    state->begun = true;
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(state->file, data + done, size - done, state->held);
        if (written < 0) return CANNOT_WRITE(error, download->path);
        done += (size_t)written;
        state->held += written;
    }
    char detail[2 * sizeof(lap_size_text)];
    snprintf(detail, sizeof detail, "of %s", lap_size((uint64_t)download->size).text);
    lap_progress(lap_path_name(download->name), (uint64_t)state->held, (uint64_t)download->size, detail);
    return LAP_OK;
}

// Tries again for as long as each try gets further.
static lap_status receive_rest(lap_http *http, transfer *state, lap_error *error) {
    const lap_download *download = state->download;
    for (int tries = 1; state->held < download->size; tries++) {
        lap_request request = {.url = download->url, .from = state->held, .receive = receive, .user = state};
        lap_response response;
        state->begun = false;
        lap_status status = lap_http_send(http, request, download->name, &response, error);
        if (state->held == download->size || (state->held > request.from && tries < MAX_TRIES)) continue;
        if (status != LAP_OK) return status;
        return LAP_FAIL(error, LAP_ERROR_IO, "the download of %s ended after %s of %s; run again to resume",
                        download->name, lap_size((uint64_t)state->held).text,
                        lap_size((uint64_t)download->size).text);
    }
    return LAP_OK;
}

lap_status lap_download_run(lap_http *http, const lap_download *download, lap_error *error) {
    const char *draft = lap_arena_format(http->arena, "%s.incomplete", download->path);
    if (!draft) return LAP_NO_MEMORY(error);
    transfer state = {.download = download, .file = open(draft, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)};
    if (state.file < 0) return CANNOT_WRITE(error, draft);
    state.held = lseek(state.file, 0, SEEK_END);
    if (state.held < 0 || state.held > download->size) state.held = 0;

    lap_status status = receive_rest(http, &state, error);
    lap_progress_clear();
    bool trimmed = ftruncate(state.file, state.held) == 0;
    if (status == LAP_OK && (!trimmed || fsync(state.file) != 0 || rename(draft, download->path) != 0))
        status = CANNOT_WRITE(error, download->path);
    close(state.file);
    return status;
}
