// The text that a command is given.
#ifndef LAP_TOOLS_INPUT_H
#define LAP_TOOLS_INPUT_H

#include "base/error.h"
#include "base/list.h"

// Appends `prompt`, or if that is NULL the bytes of the file at `path`, where "-" is standard input. They
// pass through lap_text_accept.
lap_status lap_read_text(const char *prompt, const char *path, bool allow_nul, lap_bytes *text,
                         lap_error *error);

// Looks at the bytes from `start` on, which came from `name`: drops a byte-order mark, and refuses UTF-16 and
// what is no text.
lap_status lap_text_accept(lap_bytes *text, size_t start, const char *name, bool allow_nul, lap_error *error);
const char *lap_skip_byte_order_mark(const char *text);

// Whether standard input is a pipe or a file, and not a terminal or /dev/null.
bool lap_input_is_piped(void);
// Notes it if some is waiting there, with the `advice`. It never waits.
void lap_note_unread_input(const char *advice);

#endif
