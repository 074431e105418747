// The files that a command needs on another device.
#ifndef LAP_CLI_REMOTE_CARGO_H
#define LAP_CLI_REMOTE_CARGO_H

#include "base/arena.h"
#include "remote/link.h"

typedef struct lap_parcel {
    const char *near, *far;
} lap_parcel;

typedef LAP_LIST(lap_parcel) lap_parcels;

typedef struct lap_cargo {
    const lap_link *link;
    const char *job; // a folder there for this run alone, which needs no quoting
    lap_arena *arena;
    lap_parcels parcels; // the caller frees the items
} lap_cargo;

// These give the path there. A file's place follows from its path here, so a later run finds it again.
lap_status lap_cargo_add_file(lap_cargo *cargo, const char *path, const char **far, lap_error *error);
// A folder or a file, with its parts and the settings and the tokenizer beside it.
lap_status lap_cargo_add_model(lap_cargo *cargo, const char *path, const char **far, lap_error *error);

// Copies the files whose SHA-256 differs. Each appears there whole or not at all.
lap_status lap_cargo_send(lap_cargo *cargo, lap_error *error);
// Copies files back, from paths that need no quoting. None takes its name until all have arrived whole, and
// would replace neither a file that was sent nor one of another kind.
lap_status lap_cargo_fetch(lap_cargo *cargo, const lap_parcel *files, size_t count, lap_error *error);

// The rest of the first line that starts with "lapilli:", moving `*text` past it; or NULL. A login may print
// more.
char *lap_next_answer(char **text);

#endif
