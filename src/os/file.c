#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <libproc.h>
#endif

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

static size_t into_page(uint64_t offset) {
    return (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
}

static lap_status map_range(const lap_asset *range, lap_file *file, lap_error *error) {
    const char *path = range->name;
    struct stat about;
    if (fstat(file->descriptor, &about) != 0) return cannot_open(path, error);
    if (!S_ISREG(about.st_mode))
        return LAP_FAIL(error, LAP_ERROR_IO, "%s is %s", path,
                        S_ISDIR(about.st_mode) ? "a folder, not a file" : "not a regular file");
    uint64_t whole = (uint64_t)about.st_size;
    if (whole == 0) return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s is empty; download it again", path);
    if (range->offset >= whole || range->length > whole - range->offset)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "%s, at offset %" PRIu64 " with length %" PRIu64
                        ", passes the end of its file of %" PRIu64 " bytes",
                        path, range->offset, range->length, whole);
    size_t skipped = into_page(range->offset), size;
    if (!LAP_ADD(range->length ? range->length : whole - range->offset, skipped, &size))
        return LAP_FAIL(error, LAP_ERROR_MEMORY, "%s is too large for a 32-bit program", path);
    uint8_t *pages =
        mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->descriptor, (off_t)(range->offset - skipped));
    if (pages == MAP_FAILED) return cannot_open(path, error);
    file->data = pages + skipped;
    file->size = size - skipped;
    file->modified = about.st_mtim;
    file->whole_size = whole;
    return LAP_OK;
}

static lap_status map(lap_location location, lap_file *file, lap_error *error) {
    // Without O_NONBLOCK, a named pipe would wait for a writer.
    file->descriptor = location.asset ? fcntl(location.asset->descriptor, F_DUPFD_CLOEXEC, 0)
                                      : open(location.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0) return cannot_open(location.path, error);
    return map_range(location.asset ? location.asset : &(lap_asset){.name = location.path}, file, error);
}

static lap_status borrow(const lap_asset *asset, lap_file *file, lap_error *error) {
    size_t end;
    if (!asset->length || !LAP_ADD(asset->offset, asset->length, &end))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s is in memory, so it needs its length", asset->name);
    file->memory = LAP_FILE_LENT;
    file->data = (const uint8_t *)asset->data + asset->offset;
    file->size = (size_t)asset->length;
    return LAP_OK;
}

lap_status lap_assets_check(lap_assets assets, lap_error *error) {
    if (!assets.items || !assets.count) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "there are no assets");
    for (size_t i = 0; i < assets.count; i++)
        if (!assets.items[i].name) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "asset %zu has no name", i);
    return LAP_OK;
}

lap_status lap_file_open(lap_location location, lap_file *file, lap_error *error) {
    *file = (lap_file){.is_asset = location.asset != NULL, .path = strdup(location.path), .descriptor = -1};
    if (!file->path) return LAP_NO_MEMORY(error);
    bool is_lent = location.asset && location.asset->data;
    lap_status status = is_lent ? borrow(location.asset, file, error) : map(location, file, error);
    if (status == LAP_OK) status = refuse_stand_in(location.path, file, error);
    if (status != LAP_OK) lap_file_unmap(file);
    return status;
}

lap_status lap_file_map(const char *path, lap_file *file, lap_error *error) {
    return lap_file_open((lap_location){path, NULL}, file, error);
}

lap_status lap_file_open_aligned(lap_location location, lap_file *file, lap_error *error) {
    LAP_TRY(lap_file_open(location, file, error));
    if ((uintptr_t)file->data % sizeof(float) == 0) return LAP_OK;
    size_t size = file->size;
    void *copy = malloc(size);
    char *path = strdup(file->path);
    if (copy) memcpy(copy, file->data, size);
    lap_file_unmap(file);
    if (!copy || !path) {
        free(copy);
        free(path);
        return LAP_NO_MEMORY(error);
    }
    *file = (lap_file){copy, size, LAP_FILE_COPIED, .is_asset = true, .path = path, .descriptor = -1};
    return LAP_OK;
}

void lap_file_close_descriptor(lap_file *file) {
    if (file->path && file->descriptor >= 0) close(file->descriptor);
    free(file->path);
    file->path = NULL;
}

void lap_file_unmap(lap_file *file) {
    lap_file_close_descriptor(file);
    size_t skipped = into_page((uintptr_t)file->data);
    if (file->data && file->memory == LAP_FILE_MAPPED)
        munmap((void *)(file->data - skipped), file->size + skipped);
    if (file->memory == LAP_FILE_COPIED) free((void *)file->data);
    *file = (lap_file){0};
}

static lap_status check_file(const lap_file *file, lap_error *error) {
    struct stat now;
    if (fstat(file->descriptor, &now) != 0)
        return LAP_FAIL(error, LAP_ERROR_IO, "the file %s changed or went away while it was in use: %s",
                        file->path, strerror(errno));
    if ((uint64_t)now.st_size == file->whole_size && now.st_mtim.tv_sec == file->modified.tv_sec &&
        now.st_mtim.tv_nsec == file->modified.tv_nsec)
        return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_IO,
                    "the file %s changed while it was in use; open the model again, and next time rename the "
                    "new file into its place",
                    file->path);
}

lap_status lap_files_check(const lap_file *files, size_t count, lap_error *error) {
    for (size_t i = 0; i < count; i++)
        if (files[i].path && files[i].memory == LAP_FILE_MAPPED) LAP_TRY(check_file(&files[i], error));
    return LAP_OK;
}

void lap_file_release(const void *data, size_t size) {
    size_t skipped = into_page((uintptr_t)data);
    if (size) madvise((char *)data - skipped, size + skipped, MADV_DONTNEED);
}

void lap_files_release(const lap_file *files, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (files[i].memory == LAP_FILE_MAPPED) lap_file_release(files[i].data, files[i].size);
}

bool lap_files_map(const lap_file *files, size_t count, const void *data) {
    for (size_t i = 0; i < count; i++)
        if ((uintptr_t)data - (uintptr_t)files[i].data < files[i].size)
            return files[i].memory == LAP_FILE_MAPPED;
    return false;
}

lap_status lap_json_read(lap_arena *arena, const char *path, const lap_json **root, lap_error *error) {
    return lap_json_read_at(arena, (lap_location){path, NULL}, root, error);
}

lap_status lap_json_read_at(lap_arena *arena, lap_location location, const lap_json **root,
                            lap_error *error) {
    lap_file file;
    LAP_TRY(lap_file_open(location, &file, error));
    lap_status status = lap_json_parse(arena, file.data, file.size, root, error);
    lap_file_unmap(&file);
    if (status == LAP_OK && !lap_json_is(*root, LAP_JSON_OBJECT))
        status = LAP_FAIL(error, LAP_ERROR_FORMAT, "the JSON is not an object");
    if (status != LAP_OK) lap_error_prefix(error, "%s", location.path);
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
#ifdef __APPLE__
    ssize_t length = proc_pidpath(getpid(), path, sizeof path);
#else
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
#endif
    return length > 0 && length < PATH_MAX ? lap_arena_text(arena, path, (size_t)length) : NULL;
}

char *lap_program_folder(lap_arena *arena) {
    const char *path = lap_program_path(arena);
    return path ? lap_path_folder(arena, path) : NULL;
}
