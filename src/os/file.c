#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"

enum { SNIFFED_BYTES = 256 };

static bool begins_with(const char *text, const char *start) {
    return strncasecmp(text, start, strlen(start)) == 0;
}

// Names what a failed download leaves in a file's place.
static lap_status refuse_stand_in(const char *path, const lap_file *file, lap_error *error) {
    char head[SNIFFED_BYTES + 1] = "";
    memcpy(head, file->data, LAP_MIN(file->size, SNIFFED_BYTES));
    const char *text = head + strspn(head, "\xef\xbb\xbf \t\r\n");
    if (begins_with(text, "version https://git-lfs"))
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "%s is a Git LFS pointer, not the file itself; run 'git lfs pull' in its folder",
                        path);
    if (begins_with(text, "<!doctype html") || begins_with(text, "<html"))
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "%s is an HTML page, not the file itself; download it again from its direct link",
                        path);
    return LAP_OK;
}

static lap_status cannot_open(const char *path, lap_error *error) {
    lap_status status = errno == ENOMEM ? LAP_ERROR_MEMORY : LAP_ERROR_IO;
    return LAP_FAIL(error, status, "cannot open %s: %s", path, strerror(errno));
}

static lap_status map_descriptor(int descriptor, const char *path, lap_file *file, lap_error *error) {
    struct stat about;
    if (fstat(descriptor, &about) != 0) return cannot_open(path, error);
    if (!S_ISREG(about.st_mode))
        return LAP_FAIL(error, LAP_ERROR_IO, "%s is %s", path,
                        S_ISDIR(about.st_mode) ? "a folder, not a file" : "not a regular file");
    if (about.st_size == 0) return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s is empty; download it again", path);
    size_t size;
    if (!LAP_ADD(about.st_size, 0, &size))
        return LAP_FAIL(error, LAP_ERROR_MEMORY, "%s is too large for a 32-bit program", path);
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return cannot_open(path, error);
    *file = (lap_file){data, size, strdup(path), descriptor, about.st_mtim};
    return file->path ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_file_map(const char *path, lap_file *file, lap_error *error) {
    *file = (lap_file){0};
    // Without O_NONBLOCK, a named pipe would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return cannot_open(path, error);
    lap_status status = map_descriptor(descriptor, path, file, error);
    if (!file->path) close(descriptor);
    if (status == LAP_OK) status = refuse_stand_in(path, file, error);
    if (status != LAP_OK) lap_file_unmap(file);
    return status;
}

void lap_file_close_descriptor(lap_file *file) {
    if (file->path) close(file->descriptor);
    free(file->path);
    file->path = NULL;
}

void lap_file_unmap(lap_file *file) {
    lap_file_close_descriptor(file);
    if (file->data) munmap((void *)file->data, file->size);
    *file = (lap_file){0};
}

static lap_status check_file(const lap_file *file, lap_error *error) {
    struct stat now;
    if (fstat(file->descriptor, &now) != 0)
        return LAP_FAIL(error, LAP_ERROR_IO, "the file %s changed or went away while it was in use: %s",
                        file->path, strerror(errno));
    if ((uint64_t)now.st_size == file->size && now.st_mtim.tv_sec == file->modified.tv_sec &&
        now.st_mtim.tv_nsec == file->modified.tv_nsec)
        return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_IO,
                    "the file %s changed while it was in use; open the model again, and next time rename the "
                    "new file into its place",
                    file->path);
}

lap_status lap_files_check(const lap_file *files, size_t count, lap_error *error) {
    for (size_t i = 0; i < count; i++)
        if (files[i].path) LAP_TRY(check_file(&files[i], error));
    return LAP_OK;
}

void lap_file_release(const void *data, size_t size) {
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (size) madvise((char *)data - into_page, size + into_page, MADV_DONTNEED);
}

lap_status lap_json_read(lap_arena *arena, const char *path, const lap_json **root, lap_error *error) {
    lap_file file;
    LAP_TRY(lap_file_map(path, &file, error));
    lap_status status = lap_json_parse(arena, file.data, file.size, root, error);
    lap_file_unmap(&file);
    if (status == LAP_OK && !lap_json_is(*root, LAP_JSON_OBJECT))
        status = LAP_FAIL(error, LAP_ERROR_FORMAT, "the JSON is not an object");
    if (status != LAP_OK) lap_error_prefix(error, "%s", path);
    return status;
}

lap_status lap_folder_create(const char *path, lap_error *error) {
    if (lap_path_is_folder(path)) return LAP_OK;
    lap_arena arena = {0};
    const char *parent = lap_path_folder(&arena, path);
    lap_status status = parent ? LAP_OK : LAP_NO_MEMORY(error);
    if (parent && strlen(parent) < strlen(path)) status = lap_folder_create(parent, error);
    lap_arena_free(&arena);
    if (status != LAP_OK || mkdir(path, 0777) == 0) return status;
    const char *cause = errno == EEXIST ? "a file has that name" : strerror(errno);
    if (lap_path_is_folder(path)) return LAP_OK; // another process was first, or the path ends with a slash
    return LAP_FAIL(error, LAP_ERROR_IO, "cannot make the folder %s: %s", path, cause);
}

bool lap_path_is_file(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode);
}

bool lap_path_is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool lap_path_ends_with(const char *path, const char *ending) {
    size_t length = strlen(path), ending_length = strlen(ending);
    return length >= ending_length && strcmp(path + length - ending_length, ending) == 0;
}

const char *lap_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *lap_path_folder(lap_arena *arena, const char *path) {
    size_t length = (size_t)(lap_path_name(path) - path);
    if (length == 0) return lap_arena_text(arena, ".", 1);
    return lap_arena_text(arena, path, length == 1 ? 1 : length - 1);
}

char *lap_path_join(lap_arena *arena, const char *folder, const char *name) {
    return lap_arena_format(arena, "%s%s%s", folder, lap_path_ends_with(folder, "/") ? "" : "/", name);
}

char *lap_program_path(lap_arena *arena) {
    char path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    return length > 0 && length < PATH_MAX ? lap_arena_text(arena, path, (size_t)length) : NULL;
}

char *lap_program_folder(lap_arena *arena) {
    const char *path = lap_program_path(arena);
    return path ? lap_path_folder(arena, path) : NULL;
}
