#include "keyboard.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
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

// Ctrl-C empties a terminal's queue, perhaps just after the wait has seen input there. A read must not then
// block, or the interruption would go unnoticed until the next key.
static ssize_t read_without_blocking(void *bytes, size_t size) {
    const int flags = fcntl(STDIN_FILENO, F_GETFL);
    fcntl(STDIN_FILENO, F_SETFL, flags | O_NONBLOCK);
    const ssize_t count = read(STDIN_FILENO, bytes, size);
    const int cause = errno;
    fcntl(STDIN_FILENO, F_SETFL, flags);
    errno = cause;
    return count;
}

int lap_keyboard_next(lap_keyboard *keyboard) {
    if (keyboard->at == keyboard->count && wait_for_input()) {
        const ssize_t count = read_without_blocking(keyboard->bytes, sizeof keyboard->bytes);
        if (count == 0 || (count < 0 && errno != EAGAIN)) return LAP_KEY_END;
        keyboard->at = 0;
        keyboard->count = count < 0 ? 0 : (size_t)count;
    }
    if (!lap_interrupted())
        return keyboard->at < keyboard->count ? keyboard->bytes[keyboard->at++] : LAP_KEY_WOKEN;
    keyboard->at = keyboard->count; // as a terminal drops what was typed ahead
    return LAP_KEY_INTERRUPTED;
}

static void wake(int number) {
    (void)number;
}

void lap_keyboard_wake_on(int signal_number) {
    sigaction(signal_number, &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, NULL);
}

// A terminal that edits lines drops all but the first 4 KiB of each. It goes on echoing.
static void make_raw(lap_keyboard *keyboard) {
    if (!keyboard->raw) {
        // Lines that were typed ahead are read first, since the change would turn their Ctrl-D into a NUL.
        const bool typed_ahead =
            keyboard->at < keyboard->count || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
        if (typed_ahead || tcgetattr(STDIN_FILENO, &keyboard->usual) != 0) return;
        lap_keyboard_wake_on(SIGCONT); // a shell has had the terminal meanwhile
    }
    struct termios raw = keyboard->usual;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHOCTL);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    keyboard->raw |= tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void lap_keyboard_close(lap_keyboard *keyboard) {
    if (keyboard->raw) tcsetattr(STDIN_FILENO, TCSANOW, &keyboard->usual);
    keyboard->raw = false;
}

static bool is_key(const lap_keyboard *keyboard, int key, int function) {
    return keyboard->raw && key != _POSIX_VDISABLE && key == keyboard->usual.c_cc[function];
}

// Takes back a character, a word or the line, which starts at `start`. False if the key does none of these.
static bool erase(const lap_keyboard *keyboard, int key, size_t start, lap_bytes *text) {
    const bool one = is_key(keyboard, key, VERASE), word = is_key(keyboard, key, VWERASE);
    if (!one && !word && !is_key(keyboard, key, VKILL)) return false;
    const bool echoes = keyboard->usual.c_lflag & ECHO;
    if (echoes && key == '\b') fputc(' ', stderr); // its echo has moved the cursor
    for (bool in_word = false; text->count > start;) {
        const char last = text->items[text->count - 1];
        if (word && in_word && last == ' ') break;
        in_word = last != ' ';
        text->count--;
        if ((last & 0xc0) == 0x80) continue; // within a UTF-8 character
        if (echoes) fputs("\b \b", stderr);
        if (one) break;
    }
    return true;
}

lap_status lap_keyboard_line(lap_keyboard *keyboard, const char *prompt, size_t limit, lap_bytes *text,
                             lap_error *error) {
    const size_t start = text->count;
    if (isatty(STDIN_FILENO)) {
        make_raw(keyboard);
        fputs(prompt, stderr);
    }
    for (int key = 0, previous = 0; key != '\n' && text->count <= limit; previous = key) {
        key = lap_keyboard_next(keyboard);
        if (key == LAP_KEY_END || key == LAP_KEY_INTERRUPTED) break;
        if (key == LAP_KEY_WOKEN) {
            if (keyboard->raw) make_raw(keyboard);
        } else if (is_key(keyboard, key, VEOF)) {
            if (text->count == start || key == previous) break; // within a line it takes two, as is usual
        } else if (!erase(keyboard, key, start, text) && !LAP_PUSH(text, (char)key)) {
            return LAP_NO_MEMORY(error);
        }
    }
    return LAP_OK;
}
