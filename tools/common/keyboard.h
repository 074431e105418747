// Standard input, read so that a signal ends the wait and a terminal cuts no line short.
#ifndef LAP_TOOLS_KEYBOARD_H
#define LAP_TOOLS_KEYBOARD_H

#include <termios.h>

#include "base/error.h"
#include "base/list.h"

// A zeroed one is ready.
typedef struct lap_keyboard {
    unsigned char bytes[4096];
    size_t at, count;
    bool raw;             // the terminal's own line editing is switched off
    struct termios usual; // its settings before that
} lap_keyboard;

enum {
    LAP_KEY_END = -1,
    LAP_KEY_INTERRUPTED = -2, // lap_interrupted is true
    LAP_KEY_WOKEN = -3,       // by another signal that has a handler
};

// Makes the signal end a wait with LAP_KEY_WOKEN.
void lap_keyboard_wake_on(int signal_number);

// The next byte, or one of those.
int lap_keyboard_next(lap_keyboard *keyboard);

// Appends a line with its newline, which is missing at the end of the input or after an interruption. It
// stops early once the text is longer than `limit`. A terminal is shown the prompt, and its erase keys work.
lap_status lap_keyboard_line(lap_keyboard *keyboard, const char *prompt, size_t limit, lap_bytes *text,
                             lap_error *error);

// Gives a terminal its settings back.
void lap_keyboard_close(lap_keyboard *keyboard);

#endif
