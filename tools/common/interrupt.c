#include "interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_int caught;

static void remember(int number) {
    if (number != SIGINT || !caught) caught = number;
}

void lap_interrupt_catch(void) {
    struct sigaction action = {.sa_handler = remember, .sa_flags = SA_RESTART | SA_RESETHAND}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, NULL); // nohup ignores it
}

bool lap_interrupted(void) {
    return caught != 0;
}

bool lap_interrupt_cancels(void *unused) {
    (void)unused;
    return lap_interrupted();
}

void lap_interrupt_forget(void) {
    caught = 0;
}

void lap_interrupt_tame(void) {
    sigaction(SIGINT, &(struct sigaction){.sa_handler = remember, .sa_flags = SA_RESTART}, NULL);
}

bool lap_interrupt_forgive(void) {
    int expected = SIGINT;
    return atomic_compare_exchange_strong(&caught, &expected, 0) || !expected;
}

void lap_interrupt_pass_on(void) {
    if (!caught) return;
    signal(caught, SIG_DFL);
    raise(caught);
}
