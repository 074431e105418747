// Ctrl-C, for work that has something to finish or undo first.
#ifndef LAP_CLI_INTERRUPT_H
#define LAP_CLI_INTERRUPT_H

#include <stdbool.h>

// From here on SIGINT, SIGTERM and SIGHUP only make lap_interrupted true. The same signal again ends the
// process.
// Call it before using a GPU, since dying in a self-check would count against the kernel.
void lap_interrupt_catch(void);
bool lap_interrupted(void);
bool lap_interrupt_cancels(void *unused); // the same, for lap_context_options.cancelled

// Takes the signal as dealt with.
void lap_interrupt_forget(void);

// From here on SIGINT never ends the process, however often it comes, and lap_interrupt_forgive forgets it.
void lap_interrupt_tame(void);
// False if another signal was caught.
bool lap_interrupt_forgive(void);

// Ends the process by the signal that was caught, if any, so that a calling script stops too.
void lap_interrupt_pass_on(void);

#endif
