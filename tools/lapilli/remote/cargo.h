// The files that a command needs on another device.
#ifndef LAP_CLI_REMOTE_CARGO_H
#define LAP_CLI_REMOTE_CARGO_H

#include "base/arena.h"
#include "remote/link.h"

typedef struct lap_parcel {
    const char *near, *far;
} lap_parcel;

typedef struct lap_cargo {
    const lap_link *link;
    const char *job; // a folder there for this run alone, which needs no quoting
    lap_arena *arena;
    LAP_LIST(lap_parcel) parcels; // the caller frees the items
} lap_cargo;

// These give the path there. A file's place follows from its path here, so a later run finds it again.
lap_status lap_cargo_add_file(lap_cargo *cargo, const char *path, const char **far, lap_error *error);
// A folder or a file, with its parts and the settings and the tokenizer beside it.
lap_status lap_cargo_add_model(lap_cargo *cargo, const char *path, const char **far, lap_error *error);

// Copies the files whose SHA-256 differs. Each appears there whole or not at all.
lap_status lap_cargo_send(lap_cargo *cargo, lap_error *error);
// Likewise copies one file back, from a path that needs no quoting.
lap_status lap_cargo_fetch(lap_cargo *cargo, const char *far, const char *near, lap_error *error);

// The rest of the first line that starts with "lapilli:", moving `*text` past it; or NULL. A login may print
// more.
char *lap_next_answer(char **text);

#endif
