#include "chat/reader.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "chat/slash.h"
#include "input.h"
#include "interrupt.h"

#define QUOTES "\"\"\""
#define SET_SYSTEM "/set system " // the one command that may have several lines

enum { QUOTES_LENGTH = sizeof QUOTES - 1, MAX_MESSAGE_MIB = 8 };

void lap_chat_reader_open(lap_chat_reader *reader) {
    const char *terminal = getenv("TERM");
    *reader = (lap_chat_reader){.on_terminal = isatty(STDIN_FILENO)};
    if (reader->on_terminal && isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0)
        reader->editor = lap_editor_open(&reader->keyboard);
}

void lap_chat_reader_close(lap_chat_reader *reader) {
    lap_editor_close(reader->editor);
    lap_keyboard_close(&reader->keyboard);
    free(reader->text.items);
}

static lap_status append(lap_bytes *text, const char *more, size_t length, lap_error *error) {
    if (text->count + length > MAX_MESSAGE_MIB * LAP_MIB)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "a message is longer than the limit of %d MiB",
                        MAX_MESSAGE_MIB);
    if (!LAP_RESERVE(text, length + 1) || !lap_bytes_append(text, more, length)) return LAP_NO_MEMORY(error);
    text->items[text->count] = '\0';
    return LAP_OK;
}

static void cut(lap_bytes *text, size_t start, size_t length) {
    memmove(text->items + start, text->items + start + length, text->count - start - length + 1);
    text->count -= length;
}

static bool cut_ending(lap_bytes *text, size_t from, const char *ending) {
    const size_t length = strlen(ending);
    const bool found =
        text->count >= from + length && strcmp(text->items + text->count - length, ending) == 0;
    if (found) cut(text, text->count - length, length);
    return found;
}

// Appends a line without its end.
static lap_status read_line(lap_chat_reader *reader, const char *prompt, bool *pasted, lap_error *error) {
    lap_bytes *text = &reader->text;
    const size_t start = text->count;
    if (reader->editor) {
        const char *line = lap_editor_read(reader->editor, prompt, pasted);
        if (line) LAP_TRY(append(text, line, strcspn(line, "\n"), error));
        reader->ended = !line;
    } else {
        LAP_TRY(lap_keyboard_line(&reader->keyboard, prompt, MAX_MESSAGE_MIB * LAP_MIB, text, error));
        reader->ended = text->count == start || text->items[text->count - 1] != '\n';
        if (!reader->ended) text->count--;
    }
    LAP_TRY(lap_text_accept(text, start, "standard input", false, error));
    LAP_TRY(append(text, "", 0, error));
    cut_ending(text, start, "\r");
    return LAP_OK;
}

// Where the quotes open, at the start of a message or of a system prompt; or SIZE_MAX.
static size_t find_quotes(const char *text) {
    const size_t at = strncmp(text, SET_SYSTEM, strlen(SET_SYSTEM)) == 0 ? strlen(SET_SYSTEM) : 0;
    return strncmp(text + at, QUOTES, QUOTES_LENGTH) == 0 ? at : SIZE_MAX;
}

lap_status lap_chat_reader_next(lap_chat_reader *reader, lap_error *error) {
    lap_bytes *text = &reader->text;
    bool pasted = false;
    text->count = 0;
    LAP_TRY(append(text, "", 0, error));
    LAP_TRY(read_line(reader, ">>> ", &pasted, error));
    const size_t start = find_quotes(text->items);
    reader->is_command = lap_is_slash_command(text->items) &&
                         (!pasted || strncmp(text->items, SET_SYSTEM, strlen(SET_SYSTEM)) == 0);
    const bool quoted = start != SIZE_MAX;
    if (quoted) cut(text, start, QUOTES_LENGTH);
    while (!(quoted && !pasted && cut_ending(text, start, QUOTES)) && (quoted || pasted) && !reader->ended) {
        if (!quoted || text->count > start) LAP_TRY(append(text, "\n", 1, error));
        LAP_TRY(read_line(reader, "... ", &pasted, error));
    }
    cut_ending(text, 0, "\n");
    if (reader->ended && reader->on_terminal) fputc('\n', stderr);
    if (!lap_interrupted()) return LAP_OK;
    reader->ended = reader->is_command = false;
    text->count = 0;
    return LAP_OK;
}
