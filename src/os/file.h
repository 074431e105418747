// Mapped files and paths.
#ifndef LAP_OS_FILE_H
#define LAP_OS_FILE_H

#include <time.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/json.h"

typedef struct lap_file {
    const uint8_t *data;
    size_t size;
    // For lap_files_check. The descriptor is open while there is a path.
    char *path;
    int descriptor;
    struct timespec modified;
} lap_file;

// Maps a regular file for reading. An empty file, a Git LFS pointer and an HTML page are refused as what they
// are, since no model or tokenizer file is one of those.
lap_status lap_file_map(const char *path, lap_file *file, lap_error *error);
void lap_file_unmap(lap_file *file);

// Fails if one of the files has been written to or cut short since it was mapped: the mapping then shows
// other bytes, or raises SIGBUS. To delete a file, or to rename another over it, does no harm.
lap_status lap_files_check(const lap_file *files, size_t count, lap_error *error);
// Keeps the mapping and gives up the check, for a reader of more files than a process may have open.
void lap_file_close_descriptor(lap_file *file);

// Drops the resident pages of a range within a mapped file. Reading them again is slower, and still right.
void lap_file_release(const void *data, size_t size);

// Reads a file whose root is an object; errors name the file.
lap_status lap_json_read(lap_arena *arena, const char *path, const lap_json **root, lap_error *error);

// Makes a folder and those that lead to it, where they are missing.
lap_status lap_folder_create(const char *path, lap_error *error);

bool lap_path_is_file(const char *path);
bool lap_path_is_folder(const char *path);
bool lap_path_ends_with(const char *path, const char *ending);
const char *lap_path_name(const char *path);
// These two are NULL if memory runs out. Links are not followed: a Hugging Face snapshot is a folder of them.
char *lap_path_folder(lap_arena *arena, const char *path);
char *lap_path_join(lap_arena *arena, const char *folder, const char *name);

// The running program's file and its folder, or NULL if the system does not say.
char *lap_program_path(lap_arena *arena);
char *lap_program_folder(lap_arena *arena);

#endif
