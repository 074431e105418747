// pipe2, which macOS lacks.
#ifndef LAP_TOOLS_PIPE_H
#define LAP_TOOLS_PIPE_H

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

enum { LAP_READ_END, LAP_WRITE_END };

// No child inherits either end. `flags` is 0 or O_NONBLOCK.
static inline bool lap_pipe_open(int ends[2], int flags) {
    if (pipe(ends) != 0) return false;
    for (int i = 0; i < 2; i++) {
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
        fcntl(ends[i], F_SETFL, flags);
    }
    return true;
}

#endif
