// Runs another program, and waits for it.
#ifndef LAP_CLI_REMOTE_CHILD_H
#define LAP_CLI_REMOTE_CHILD_H

#include "base/error.h"
#include "base/list.h"

// Its standard error is ours.
typedef struct lap_child {
    const lap_bytes *text; // its input, in place of the next
    int input, output;     // descriptors; -1 for none
    lap_bytes *captured;   // gets its output, in place of the last
    bool relayed;          // its output passes through us to our own, so that a failure to write it is seen
    bool ignores_interrupt;
} lap_child;

// `words` end with NULL. Ctrl-C ends the child, and is LAP_ERROR_CANCELLED.
lap_status lap_child_run(const char *const *words, lap_child child, int *exit_status, lap_error *error);

#endif
