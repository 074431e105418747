// Where the file system allows, the file has no name until it is complete, so that even a process that is
// killed leaves nothing behind. Elsewhere it grows under a temporary name.
#include "os/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"

enum { NEW_FILE_MODE = 0666, PRIVATE_MODE = 0600, PERMISSIONS = 0777, NAME_ATTEMPTS = 1000 };

#define OPEN_FILES "/proc/self/fd"

static const char *explain(int code) {
    switch (code) {
    case ENOENT:
    case ENOTDIR: return "its folder does not exist";
    case EACCES:
    case EPERM:
    case EROFS: return "it or its folder is not writable; choose another path";
    case ENOSPC:
    case EDQUOT: return "the disk is full; free some space, or choose another disk";
    case EFBIG: return "it would pass the limit on file size; raise `ulimit -f`, or choose another disk";
    default: return strerror(code);
    }
}

static lap_status fail(const lap_output *output, int code, lap_error *error) {
    if (code == ENOMEM) return LAP_NO_MEMORY(error);
    return LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: %s", output->path, explain(code));
}

// Sets the target and its folder. `old` is the file that is there now, or all zeros.
static lap_status find_target(lap_output *output, struct stat *old, lap_error *error) {
    if (!output->path[0]) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the output's path is empty");
    if (stat(output->path, old) != 0) {
        if (errno != ENOENT || lap_path_ends_with(output->path, "/")) return fail(output, errno, error);
        *old = (struct stat){0};
        output->target = output->path;
    } else {
        // Renaming would replace a device or a pipe, not write to it.
        if (!S_ISREG(old->st_mode))
            return LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: it is a %s; name a file", output->path,
                            S_ISDIR(old->st_mode) ? "folder" : "device or a pipe");
        char *real = access(output->path, W_OK) == 0 ? realpath(output->path, NULL) : NULL;
        if (!real) return fail(output, errno, error);
        output->target = lap_arena_string(&output->arena, real);
        free(real);
    }
    output->folder = output->target ? lap_path_folder(&output->arena, output->target) : NULL;
    return output->folder ? LAP_OK : LAP_NO_MEMORY(error);
}

static mode_t mode_of(const lap_output *output) {
    return output->is_private ? PRIVATE_MODE : NEW_FILE_MODE;
}

// Links the open file to `name`, or creates it there if none is open. Fails with EEXIST if the name is taken.
static bool claim(lap_output *output, const char *name) {
    if (output->descriptor < 0) {
        output->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_of(output));
        return output->descriptor >= 0;
    }
    char self[sizeof OPEN_FILES "/2147483647"];
    snprintf(self, sizeof self, OPEN_FILES "/%d", output->descriptor);
    return linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

static lap_status take_temporary_name(lap_output *output, lap_error *error) {
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        const char *name =
            lap_arena_format(&output->arena, "%s/lapilli-%d-%d.part", output->folder, (int)getpid(), attempt);
        if (!name) return LAP_NO_MEMORY(error);
        if (claim(output, name)) {
            output->temporary = name;
            return LAP_OK;
        }
        if (errno != EEXIST) break;
    }
    return fail(output, errno, error);
}

// A file without a name can get one only through /proc and a hard link, which Android forbids and macOS
// lacks.
static int open_nameless(const lap_output *output) {
#if defined(__ANDROID__) || defined(__APPLE__)
    (void)output;
    return -1;
#else
    return lap_path_is_folder(OPEN_FILES)
               ? open(output->folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode_of(output))
               : -1;
#endif
}

// Finds a lack of room before the work is done. Passing the process's limit would raise SIGXFSZ.
static lap_status reserve(const lap_output *output, uint64_t size, lap_error *error) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && size > limit.rlim_cur)
        return fail(output, EFBIG, error);
#ifdef __APPLE__
    fstore_t room = {.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = (off_t)size};
    const bool refused = fcntl(output->descriptor, F_PREALLOCATE, &room) != 0;
#else
    const bool refused = fallocate(output->descriptor, 0, 0, (off_t)size) != 0;
#endif
    if (refused && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) return fail(output, errno, error);
    return LAP_OK;
}

static lap_status start(lap_output *output, uint64_t size, lap_error *error) {
    struct stat old;
    LAP_TRY(find_target(output, &old, error));
    output->descriptor = open_nameless(output);
    if (output->descriptor < 0) LAP_TRY(take_temporary_name(output, error));
    // Failure is no matter: some file systems have no permissions.
    if (S_ISREG(old.st_mode) && !output->is_private) fchmod(output->descriptor, old.st_mode & PERMISSIONS);
    return reserve(output, size, error);
}

lap_status lap_output_open(lap_output *output, const char *path, uint64_t size, lap_error *error) {
    *output = (lap_output){.path = path, .descriptor = -1};
    return start(output, size, error);
}

lap_status lap_output_open_private(lap_output *output, const char *path, uint64_t size, lap_error *error) {
    *output = (lap_output){.path = path, .descriptor = -1, .is_private = true};
    return start(output, size, error);
}

lap_status lap_output_write(lap_output *output, const void *data, size_t size, lap_error *error) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(output->descriptor, (const char *)data + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            return fail(output, written == 0 ? ENOSPC : errno, error);
    }
    return LAP_OK;
}

lap_status lap_output_commit(lap_output *output, lap_error *error) {
    if (fsync(output->descriptor) != 0) return fail(output, errno, error);
    if (!output->temporary) LAP_TRY(take_temporary_name(output, error));
    if (rename(output->temporary, output->target) != 0) return fail(output, errno, error);
    output->temporary = NULL;
    // This makes the new name last. Without it a power cut can bring the old file back, but whole.
    const int folder = open(output->folder, O_RDONLY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return LAP_OK;
}

void lap_output_close(lap_output *output) {
    if (output->descriptor >= 0) close(output->descriptor);
    if (output->temporary) unlink(output->temporary);
    lap_arena_free(&output->arena);
}

lap_status lap_output_whole(const char *path, const void *data, size_t size, lap_error *error) {
    lap_output output;
    lap_status status = lap_output_open(&output, path, size, error);
    if (status == LAP_OK) status = lap_output_write(&output, data, size, error);
    if (status == LAP_OK) status = lap_output_commit(&output, error);
    lap_output_close(&output);
    return status;
}
