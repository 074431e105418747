#include "os/overwrite.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "os/output.h"

enum { SNIFFED_BYTES = 512, SHORTEST_TEXT = 9 }; // one raw number may happen to be all letters

static const char *const names[] = {
    [LAP_CONTENT_RAW] = "raw data",
    [LAP_CONTENT_GGUF] = "a GGUF model",
    [LAP_CONTENT_NPY] = "a NumPy array",
    [LAP_CONTENT_TRACE] = "a trace",
    [LAP_CONTENT_HISTORY] = "a chat's history",
    [LAP_CONTENT_STATE] = "a saved state",
    [LAP_CONTENT_PNG] = "a PNG picture",
    [LAP_CONTENT_EXECUTORCH] = "an ExecuTorch program or its data",
    [LAP_CONTENT_SAFETENSORS] = "safetensors",
    [LAP_CONTENT_ZIP] = "a zip archive or a PyTorch checkpoint",
    [LAP_CONTENT_TEXT] = "text",
    [LAP_CONTENT_UNREADABLE] = "something that cannot be read",
};

static const struct {
    lap_content content;
    size_t offset;
    const char *bytes;
} signatures[] = {
    {LAP_CONTENT_GGUF, 0, "GGUF"},
    {LAP_CONTENT_NPY, 0, "\x93NUMPY"},
    {LAP_CONTENT_TRACE, 0, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": ["},
    {LAP_CONTENT_HISTORY, 0, "_HiStOrY_V2_"},
    {LAP_CONTENT_STATE, 0, LAP_STATE_MAGIC},
    {LAP_CONTENT_PNG, 0, "\x89PNG"},
    {LAP_CONTENT_EXECUTORCH, 4, "ET12"},
    {LAP_CONTENT_EXECUTORCH, 4, "FT01"},
    {LAP_CONTENT_ZIP, 0, "PK\3\4"},
};

static bool is_text(const unsigned char *head, size_t size) {
    bool has_space = false;
    for (size_t i = 0; i < size; i++) {
        if (head[i] < '\t' || (head[i] > '\r' && head[i] < ' ')) return false;
        has_space |= head[i] <= ' ';
    }
    return has_space && size >= SHORTEST_TEXT;
}

lap_content lap_content_of(const char *path) {
    unsigned char head[SNIFFED_BYTES] = {0};
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return LAP_CONTENT_UNREADABLE;
    const ssize_t size = read(file, head, sizeof head);
    close(file);
    if (size < 0) return LAP_CONTENT_UNREADABLE;
    for (size_t i = 0; i < LAP_COUNT(signatures); i++)
        if (memcmp(head + signatures[i].offset, signatures[i].bytes, strlen(signatures[i].bytes)) == 0)
            return signatures[i].content;
    // The upper half of the header's 64-bit length, and the start of its JSON.
    if (memcmp(head + 4, "\0\0\0\0{\"", 6) == 0) return LAP_CONTENT_SAFETENSORS;
    return is_text(head, (size_t)size) ? LAP_CONTENT_TEXT : LAP_CONTENT_RAW;
}

static bool is_same_file(const char *a, const char *b) {
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static lap_status check_old_file(const lap_output *output, lap_content content, const char *const *inputs,
                                 size_t input_count, lap_error *error) {
    const char *path = output->path;
    struct stat old;
    if (stat(path, &old) != 0) return LAP_OK;
    for (size_t i = 0; i < input_count; i++) {
        const bool is_input = is_same_file(path, inputs[i]);
        if (is_input || is_same_file(output->folder, inputs[i]))
            return LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: it is %sthe input %s; choose another path",
                            path, is_input ? "" : "in ", inputs[i]);
    }
    // Other programs trust a blob to be what its name says.
    if (fnmatch("*/*--*/blobs", output->folder, 0) == 0)
        return LAP_FAIL(error, LAP_ERROR_IO,
                        "cannot write %s: it belongs to the Hugging Face cache; choose another path", path);
    const lap_content found = old.st_size ? lap_content_of(path) : content;
    if (found == content) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_IO,
                    "cannot write %s: it holds %s, not %s; choose another path, or delete the file first",
                    path, found == LAP_CONTENT_RAW ? "other data" : names[found], names[content]);
}

lap_status lap_overwrite_check(const char *path, lap_content content, const char *const *inputs,
                               size_t input_count, lap_error *error) {
    lap_output output;
    lap_status status = lap_output_open(&output, path, 0, error);
    if (status == LAP_OK) status = check_old_file(&output, content, inputs, input_count, error);
    lap_output_close(&output);
    return status;
}
