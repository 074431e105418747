// Standard input, read so that a signal ends the wait.
#ifndef LAP_CLI_CHAT_KEYBOARD_H
#define LAP_CLI_CHAT_KEYBOARD_H

#include <stddef.h>

// A zeroed one is ready.
typedef struct lap_keyboard {
    unsigned char bytes[4096];
    size_t at, count;
} lap_keyboard;

enum {
    LAP_KEY_END = -1,
    LAP_KEY_INTERRUPTED = -2, // lap_interrupted is true
    LAP_KEY_WOKEN = -3,       // by another signal that has a handler
};

// The next byte, or one of those.
int lap_keyboard_next(lap_keyboard *keyboard);

#endif
