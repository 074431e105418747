#include "chat/keyboard.h"

#include <errno.h>
#include <signal.h>
#include <sys/select.h>
#include <unistd.h>

#include "interrupt.h"

// Signals are held back between the test and the wait, so that none is missed.
static bool wait_for_input(void) {
    sigset_t all, usual;
    fd_set input;
    FD_ZERO(&input);
    FD_SET(STDIN_FILENO, &input);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual);
    const bool ready =
        !lap_interrupted() && (pselect(1, &input, NULL, NULL, NULL, &usual) > 0 || errno != EINTR);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return ready;
}

int lap_keyboard_next(lap_keyboard *keyboard) {
    if (keyboard->at == keyboard->count && wait_for_input()) {
        const ssize_t count = read(STDIN_FILENO, keyboard->bytes, sizeof keyboard->bytes);
        if (count <= 0) return LAP_KEY_END;
        keyboard->at = 0;
        keyboard->count = (size_t)count;
    }
    if (!lap_interrupted())
        return keyboard->at < keyboard->count ? keyboard->bytes[keyboard->at++] : LAP_KEY_WOKEN;
    keyboard->at = keyboard->count; // as a terminal drops what was typed ahead
    return LAP_KEY_INTERRUPTED;
}
