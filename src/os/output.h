// A file that appears whole or not at all.
#ifndef LAP_OS_OUTPUT_H
#define LAP_OS_OUTPUT_H

#include "base/arena.h"
#include "base/error.h"

typedef struct lap_output {
    const char *path;      // as given, for messages
    const char *target;    // with links followed
    const char *folder;    // of the target
    const char *temporary; // NULL while the file has no name
    int descriptor;
    bool is_private;
    lap_arena arena;
} lap_output;

// Starts a file of exactly `size` bytes. Whatever the result, end with lap_output_close.
lap_status lap_output_open(lap_output *output, const char *path, uint64_t size, lap_error *error);
// The same for a file that only its owner may read, whatever the permissions of the one that it replaces.
lap_status lap_output_open_private(lap_output *output, const char *path, uint64_t size, lap_error *error);
lap_status lap_output_write(lap_output *output, const void *data, size_t size, lap_error *error);

// Flushes the file to the disk and puts it at its path. Whoever has the old file open or mapped keeps that.
lap_status lap_output_commit(lap_output *output, lap_error *error);

// Discards the file, unless it was committed.
void lap_output_close(lap_output *output);

// All of that, for data in one piece.
lap_status lap_output_whole(const char *path, const void *data, size_t size, lap_error *error);

#endif
