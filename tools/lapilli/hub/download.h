// Downloading one file, with a progress bar, from where an earlier try stopped.
#ifndef LAP_CLI_HUB_DOWNLOAD_H
#define LAP_CLI_HUB_DOWNLOAD_H

#include "hub/http.h"

typedef struct lap_download {
    const char *name; // for messages
    const char *url;
    const char *path;
    const char *digest;
    int64_t size;
    bool is_gguf_model; // so it is given up as soon as its header shows that it could not run
} lap_download;

// The bytes collect in PATH.incomplete, which becomes PATH once it has the right hash.
lap_status lap_download_run(lap_http *http, const lap_download *download, lap_error *error);

#endif
