// The files that a command needs on another device.
#ifndef LAP_CLI_REMOTE_TRANSFER_H
#define LAP_CLI_REMOTE_TRANSFER_H

#include "base/arena.h"
#include "remote/link.h"

typedef struct lap_file_pair {
    const char *local, *remote;
} lap_file_pair;

typedef LAP_LIST(lap_file_pair) lap_file_pairs;

typedef struct lap_transfer {
    const lap_link *link;
    const char *job; // a folder there for this run alone, which needs no quoting
    lap_arena *arena;
    lap_file_pairs pairs; // the caller frees the items
} lap_transfer;

// These give the path there. A file's place follows from its path here, so a later run finds it again.
lap_status lap_transfer_add_file(lap_transfer *transfer, const char *path, const char **remote,
                                 lap_error *error);
// A folder or a file, with its parts or its data, and the settings and the tokenizer beside it.
lap_status lap_transfer_add_model(lap_transfer *transfer, const char *path, const char **remote,
                                  lap_error *error);

// Copies the files whose SHA-256 differs. Each appears there whole or not at all.
lap_status lap_transfer_send(lap_transfer *transfer, lap_error *error);
// Copies files back, from paths that need no quoting. None takes its name until all have arrived whole, and
// would replace neither a file that was sent nor one of another kind.
lap_status lap_transfer_fetch(lap_transfer *transfer, const lap_file_pair *files, size_t count,
                              lap_error *error);

// The rest of the first line that starts with "lapilli:", moving `*text` past it; or NULL. A login may print
// more.
char *lap_next_answer(char **text);

#endif
