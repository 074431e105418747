#include "input.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "output.h"

#define MAX_TEXT_BYTES (256 * LAP_MIB)

static lap_status read_stream(FILE *stream, const char *name, lap_bytes *text, lap_error *error) {
    char chunk[BUFSIZ];
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, stream)) > 0;) {
        if (text->count + size > MAX_TEXT_BYTES)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s holds more than %s of text; use a part of it",
                            name, lap_size(MAX_TEXT_BYTES).text);
        if (!lap_bytes_append(text, chunk, size)) return LAP_NO_MEMORY(error);
    }
    if (ferror(stream)) return LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s: %s", name, strerror(errno));
    return LAP_OK;
}

lap_status lap_read_text(const char *prompt, const char *path, lap_bytes *text, lap_error *error) {
    if (prompt) return lap_bytes_append(text, prompt, strlen(prompt)) ? LAP_OK : LAP_NO_MEMORY(error);
    if (strcmp(path, "-") == 0) return read_stream(stdin, "standard input", text, error);
    FILE *file = fopen(path, "rb");
    if (!file) return LAP_FAIL(error, LAP_ERROR_IO, "cannot open %s: %s", path, strerror(errno));
    lap_status status = read_stream(file, path, text, error);
    fclose(file);
    return status;
}
