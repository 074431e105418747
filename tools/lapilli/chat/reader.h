// What the user types or pipes in, a message at a time.
#ifndef LAP_CLI_CHAT_READER_H
#define LAP_CLI_CHAT_READER_H

#include "base/error.h"
#include "base/list.h"
#include "chat/editor.h"

typedef struct lap_chat_reader {
    bool on_terminal;
    lap_keyboard keyboard;
    lap_editor *editor; // NULL without one
    lap_bytes text;     // with a NUL after it
    bool is_command;
    bool ended;
} lap_chat_reader;

void lap_chat_reader_open(lap_chat_reader *reader);
void lap_chat_reader_close(lap_chat_reader *reader);

// Reads a line, or several that are pasted or are within """. The text is empty after an interruption.
lap_status lap_chat_reader_next(lap_chat_reader *reader, lap_error *error);

#endif
