#include "signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

static char sentence[192];
static struct termios terminal;
static bool has_terminal;

static void on_bus_error(int number, siginfo_t *about, void *context) {
    (void)context;
    if (about->si_code != BUS_ADRERR) { // such as a misaligned access, which is a bug
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    static atomic_flag reported = ATOMIC_FLAG_INIT; // every thread that reads weights comes here
    while (atomic_flag_test_and_set(&reported)) pause();
    if (has_terminal && tcgetpgrp(STDIN_FILENO) == getpgrp()) tcsetattr(STDIN_FILENO, TCSANOW, &terminal);
    (void)!write(STDERR_FILENO, sentence, strlen(sentence));
    _exit(EXIT_FAILURE);
}

void lap_signals_set_up(const char *program) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    snprintf(sentence, sizeof sentence,
             "%s: a file of the model changed while it was in use; start again, and next time rename the new "
             "file into its place\n",
             program);
    has_terminal = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &terminal) == 0;
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, NULL);
}
