#include "input.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "interrupt.h"
#include "keyboard.h"
#include "output.h"

#define MAX_TEXT_BYTES (256 * LAP_MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MARK_BYTES = sizeof BYTE_ORDER_MARK - 1 };

const char *lap_skip_byte_order_mark(const char *text) {
    return strncmp(text, BYTE_ORDER_MARK, MARK_BYTES) == 0 ? text + MARK_BYTES : text;
}

lap_status lap_text_accept(lap_bytes *text, size_t start, const char *name, bool allow_nul,
                           lap_error *error) {
    const size_t size = text->count - start;
    if (!size) return LAP_OK;
    char *bytes = text->items + start;
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s is in UTF-16; save it as UTF-8", name);
    if (!allow_nul && memchr(bytes, '\0', size))
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "%s holds a NUL byte, so it is not text, or is in UTF-16; give text in UTF-8", name);
    if (size >= MARK_BYTES && memcmp(bytes, BYTE_ORDER_MARK, MARK_BYTES) == 0) {
        memmove(bytes, bytes + MARK_BYTES, size - MARK_BYTES);
        text->count -= MARK_BYTES;
    }
    return LAP_OK;
}

static lap_status read_terminal(lap_bytes *text, lap_error *error) {
    lap_keyboard keyboard = {0};
    lap_status status;
    size_t start;
    lap_interrupt_catch(); // so that the terminal gets its settings back
    do {
        start = text->count;
        status = lap_keyboard_line(&keyboard, "", MAX_TEXT_BYTES, text, error);
    } while (status == LAP_OK && text->count > start && text->items[text->count - 1] == '\n');
    lap_keyboard_close(&keyboard);
    return lap_interrupted() ? LAP_FAIL(error, LAP_ERROR_CANCELLED, "the reading was interrupted") : status;
}

static lap_status read_stream(FILE *stream, const char *name, lap_bytes *text, lap_error *error) {
    char chunk[BUFSIZ];
    for (size_t size; text->count <= MAX_TEXT_BYTES && (size = fread(chunk, 1, sizeof chunk, stream)) > 0;)
        if (!lap_bytes_append(text, chunk, size)) return LAP_NO_MEMORY(error);
    if (ferror(stream)) return LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s: %s", name, strerror(errno));
    return LAP_OK;
}

static lap_status read_file(const char *path, lap_bytes *text, lap_error *error) {
    FILE *file = fopen(path, "rb");
    if (!file) return LAP_FAIL(error, LAP_ERROR_IO, "cannot open %s: %s", path, strerror(errno));
    lap_status status = read_stream(file, path, text, error);
    fclose(file);
    return status;
}

lap_status lap_read_text(const char *prompt, const char *path, bool allow_nul, lap_bytes *text,
                         lap_error *error) {
    const size_t start = text->count;
    const char *name = prompt ? "the prompt" : strcmp(path, "-") == 0 ? "standard input" : path;
    if (prompt) {
        if (!lap_bytes_append(text, prompt, strlen(prompt))) return LAP_NO_MEMORY(error);
    } else if (name == path) {
        LAP_TRY(read_file(path, text, error));
    } else {
        LAP_TRY(isatty(STDIN_FILENO) ? read_terminal(text, error) : read_stream(stdin, name, text, error));
    }
    if (text->count > MAX_TEXT_BYTES)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s holds more than %s of text; use a part of it", name,
                        lap_size(MAX_TEXT_BYTES).text);
    return lap_text_accept(text, start, name, allow_nul, error);
}

bool lap_input_is_piped(void) {
    struct stat about;
    return fstat(STDIN_FILENO, &about) == 0 &&
           (S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode) || S_ISREG(about.st_mode));
}

void lap_note_unread_input(const char *advice) {
    int waiting;
    if (lap_input_is_piped() && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0)
        lap_note("standard input was not read; %s", advice);
}
