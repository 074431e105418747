// What the user types or pipes in, a message at a time.
#ifndef LAP_CLI_CHAT_LISTENER_H
#define LAP_CLI_CHAT_LISTENER_H

#include "base/error.h"
#include "base/list.h"
#include "chat/editor.h"

typedef struct lap_listener {
    bool on_terminal;
    lap_keyboard keyboard;
    lap_editor *editor; // NULL without one
    lap_bytes text;     // with a NUL after it
    bool is_command;
    bool ended;
} lap_listener;

void lap_listener_open(lap_listener *listener);
void lap_listener_close(lap_listener *listener);

// Reads a line, or several that are pasted or are within """. The text is empty after an interruption.
lap_status lap_listener_next(lap_listener *listener, lap_error *error);

#endif
