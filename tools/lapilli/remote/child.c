#include "remote/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arith.h"
#include "interrupt.h"
#include "output.h"
#include "pipe.h"

enum { NOT_FOUND = 127, BY_SIGNAL = 128, POLL_MS = 5, READ_BYTES = 4096, MAX_CAPTURED = 16 << 20 };

static void redirect(int from, int to) {
    if (from < 0) from = open("/dev/null", O_RDWR);
    if (from != to) dup2(from, to);
}

static void shut(int *descriptor) {
    if (*descriptor >= 0) close(*descriptor);
    *descriptor = -1;
}

// The child writes to `report` only if it cannot start.
static pid_t start(const char *const *words, int input, int output, int report) {
    pid_t id = fork();
    if (id != 0) return id;
    redirect(input, STDIN_FILENO);
    redirect(output, STDOUT_FILENO);
    signal(SIGPIPE, SIG_DFL);
    execvp(words[0], (char *const *)words);
    int code = errno;
    _exit(write(report, &code, sizeof code) < 0 ? 1 : NOT_FOUND);
}

// Moves what it can through the pipes, waiting a moment at most.
static lap_status exchange(const lap_child *child, size_t *sent, int *to, int *from, lap_error *error) {
    struct pollfd pipes[] = {{*to, POLLOUT, 0}, {*from, POLLIN, 0}};
    if (poll(pipes, 2, POLL_MS) <= 0) return LAP_OK;
    if (child->text && pipes[0].revents) {
        ssize_t count =
            write(*to, child->text->items + *sent, LAP_MIN(child->text->count - *sent, READ_BYTES));
        *sent += count > 0 ? (size_t)count : 0;
        if (count <= 0 || *sent == child->text->count) shut(to);
    }
    if (!pipes[1].revents) return LAP_OK;
    char buffer[READ_BYTES];
    ssize_t count = read(*from, buffer, sizeof buffer);
    if (count <= 0) {
        shut(from);
        return LAP_OK;
    }
    if (!child->captured) {
        fwrite(buffer, 1, (size_t)count, stdout);
        return lap_output_flush(error);
    }
    return child->captured->count < MAX_CAPTURED && lap_bytes_append(child->captured, buffer, (size_t)count)
               ? LAP_OK
               : LAP_NO_MEMORY(error);
}

static lap_status attend(pid_t id, const lap_child *child, int *to, int *from, int *exit_status,
                         lap_error *error) {
    size_t sent = 0;
    int result = 0;
    lap_status status = LAP_OK;
    while (*from >= 0 || waitpid(id, &result, WNOHANG) == 0) {
        status = exchange(child, &sent, to, from, error);
        if (status == LAP_OK && (!lap_interrupted() || child->ignores_interrupt)) continue;
        kill(id, SIGKILL);
        waitpid(id, &result, 0);
        break;
    }
    *exit_status = WIFEXITED(result) ? WEXITSTATUS(result) : BY_SIGNAL + WTERMSIG(result);
    if (lap_interrupted() && !child->ignores_interrupt)
        return LAP_FAIL(error, LAP_ERROR_CANCELLED, "interrupted");
    return status;
}

lap_status lap_child_run(const char *const *words, lap_child child, int *exit_status, lap_error *error) {
    int to[2] = {-1, -1}, from[2] = {-1, -1}, report[2] = {-1, -1}, code = 0;
    const bool piped = child.captured || child.relayed;
    bool ready = lap_pipe_open(report, 0) && (!child.text || lap_pipe_open(to, 0)) &&
                 (!piped || lap_pipe_open(from, 0));
    pid_t id = ready ? start(words, child.text ? to[LAP_READ_END] : child.input,
                             piped ? from[LAP_WRITE_END] : child.output, report[LAP_WRITE_END])
                     : -1;
    if (id < 0) code = errno;
    shut(&to[LAP_READ_END]);
    shut(&from[LAP_WRITE_END]);
    shut(&report[LAP_WRITE_END]);
    if (id > 0 && read(report[LAP_READ_END], &code, sizeof code) != sizeof code) code = 0;
    lap_status status = id > 0
                            ? attend(id, &child, &to[LAP_WRITE_END], &from[LAP_READ_END], exit_status, error)
                            : LAP_ERROR_IO;
    shut(&to[LAP_WRITE_END]);
    shut(&from[LAP_READ_END]);
    shut(&report[LAP_READ_END]);
    if (id > 0 && !code) return status;
    return LAP_FAIL(error, LAP_ERROR_IO, "cannot run %s: %s", words[0],
                    code == ENOENT ? "it is not installed" : strerror(code));
}
