#include "backend/npu/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/npu/host.h"
#include "base/arith.h"
#include "base/text.h"

enum { TICK_MS = 50, ALIGNMENT = 64 };
#define EXIT_SECONDS 2.0

// The start of the shared memory. The socket carries a byte that wakes either side, and what the child
// prints.
typedef struct header {
    atomic_bool has_answered;
    lap_error error;
    uint8_t taken[];
} header;

static header *header_of(const lap_npu_worker *w) {
    return (header *)(void *)w->memory;
}

static lap_status share(lap_npu_worker *w, const lap_npu_library *library, lap_npu_model *model, bool runs,
                        lap_error *error) {
    size_t bytes = sizeof(header) + (size_t)model->operator_count;
    for (lap_npu_tensor *tensor = model->tensors; runs && tensor < model->tensors + model->tensor_count;
         tensor++) {
        if (!tensor->is_input && !tensor->is_output) continue;
        tensor->offset = lap_round_up(bytes, ALIGNMENT);
        bytes = tensor->offset + lap_npu_bytes(tensor) + LAP_NPU_OVERREAD;
    }
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return LAP_NO_MEMORY(error);
    *w = (lap_npu_worker){library, memory, bytes, .taken = ((header *)memory)->taken};
    return LAP_OK;
}

static bool answer_and_wait(header *shared, int socket) {
    char wake = 0;
    ssize_t count;
    shared->has_answered = true;
    while (send(socket, &wake, 1, MSG_NOSIGNAL) < 0 && errno == EINTR) continue;
    while ((count = read(socket, &wake, 1)) < 0 && errno == EINTR) continue;
    return count == 1;
}

// The child's main function. A crash is for its parent to report, and not for the application's handlers.
static _Noreturn void serve(const lap_npu_worker *w, const lap_npu_model *model, bool runs, int socket) {
    static const int fatal[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    header *shared = header_of(w);
    for (size_t i = 0; i < LAP_COUNT(fatal); i++) signal(fatal[i], SIG_DFL);
    if (!w->library->shows_messages) dup2(socket, STDERR_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    lap_npu_host *host = lap_npu_host_open(&w->library->name, w->library->threads, model,
                                           runs ? w->memory : NULL, shared->taken, &shared->error);
    while (answer_and_wait(shared, socket)) lap_npu_host_run(host);
    lap_npu_host_close(host);
    _exit(0);
}

static void read_output(lap_npu_worker *w, char letter) {
    if (!letter && atomic_exchange(&header_of(w)->has_answered, false)) w->is_busy = false;
    if (letter == '\n') w->line_ended = true;
    if (letter == '\n' || !letter) return;
    if (w->line_ended) w->said[0] = 0;
    w->line_ended = false;
    LAP_APPEND(w->said, "%c", letter);
}

// Waits for a moment. False once the child has ended.
static bool poll_child(lap_npu_worker *w) {
    char text[4096];
    if (poll(&(struct pollfd){w->socket, POLLIN, 0}, 1, TICK_MS) <= 0) return true;
    ssize_t count = read(w->socket, text, sizeof text);
    for (ssize_t i = 0; i < count; i++) read_output(w, text[i]);
    return count > 0 || (count < 0 && errno == EINTR);
}

// Gives its status, as waitpid does.
static int end_child(lap_npu_worker *w) {
    int status = 0;
    if (waitpid(w->child, &status, WNOHANG) == 0) {
        kill(w->child, SIGKILL);
        while (waitpid(w->child, &status, 0) < 0 && errno == EINTR) continue;
    }
    close(w->socket);
    w->child = 0;
    return status;
}

static lap_status fail(const lap_npu_worker *w, lap_status status, const char *what, lap_error *error) {
    return LAP_FAIL(error, status, "the delegate %.200s %.500s%s%s", w->library->name.path, what,
                    *w->said ? "; its last words: " : "", w->said);
}

static lap_status report_exit(lap_npu_worker *w, const char *doing, lap_error *error) {
    char what[128];
    int status = end_child(w);
    if (header_of(w)->error.status == LAP_ERROR_MEMORY) return LAP_NO_MEMORY(error);
    snprintf(what, sizeof what,
             WIFSIGNALED(status) ? "crashed with signal %d while %s" : "exited with status %d while %s",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), doing);
    return fail(w, LAP_ERROR_DEVICE, what, error);
}

static lap_status time_out(lap_npu_worker *w, const char *doing, lap_error *error) {
    char what[160];
    end_child(w);
    snprintf(what, sizeof what, "gave no answer for %d s while %s; the option timeout=SECONDS allows more",
             w->library->timeout, doing);
    return fail(w, LAP_ERROR_DEVICE, what, error);
}

static lap_status await(lap_npu_worker *w, const char *doing, bool may_cancel, lap_error *error) {
    header *shared = header_of(w);
    double deadline = lap_seconds() + w->library->timeout;
    while (w->is_busy) {
        if (may_cancel) LAP_TRY(lap_go_on(w->library->cancel, error));
        if (lap_seconds() > deadline) return time_out(w, doing, error);
        if (!poll_child(w)) return report_exit(w, doing, error);
    }
    return shared->error.status ? fail(w, LAP_ERROR_DEVICE, shared->error.message, error) : LAP_OK;
}

static lap_status spawn(lap_npu_worker *w, const lap_npu_model *model, bool runs, const char *doing,
                        lap_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "cannot make a socket for the delegate: %s",
                        strerror(errno));
    for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    pid_t child = fork();
    int cause = errno;
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0) serve(w, model, runs, ends[1]);
    if (child < 0) {
        close(ends[0]);
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "cannot start a process for the delegate: %s",
                        strerror(cause));
    }
    w->child = child;
    w->socket = ends[0];
    w->is_busy = true;
    return await(w, doing, true, error);
}

lap_status lap_npu_worker_ask(lap_npu_worker *w, const lap_npu_library *library, lap_npu_model *model,
                              lap_error *error) {
    LAP_TRY(share(w, library, model, false, error));
    return spawn(w, model, false, model->operator_count ? "choosing its operators" : "starting", error);
}

lap_status lap_npu_worker_start(lap_npu_worker *w, const lap_npu_library *library, lap_npu_model *model,
                                lap_error *error) {
    LAP_TRY(share(w, library, model, true, error));
    return model->operator_count ? spawn(w, model, true, "compiling", error) : LAP_OK;
}

// Like a submission to a GPU, a run cannot be cancelled.
lap_status lap_npu_worker_run(lap_npu_worker *w, lap_error *error) {
    if (!w->child) return fail(w, LAP_ERROR_DEVICE, "has failed in an earlier run", error);
    header_of(w)->error.status = LAP_OK;
    w->said[0] = 0;
    w->is_busy = true;
    while (send(w->socket, "", 1, MSG_NOSIGNAL) < 0 && errno == EINTR) continue;
    return await(w, "running", false, error);
}

// An idle child gets a moment to release its device.
void lap_npu_worker_stop(lap_npu_worker *w) {
    if (w->child) {
        shutdown(w->socket, SHUT_WR);
        for (double end = lap_seconds() + EXIT_SECONDS; !w->is_busy && lap_seconds() < end && poll_child(w);)
            continue;
        end_child(w);
    }
    if (w->memory) munmap(w->memory, w->bytes);
    *w = (lap_npu_worker){0};
}
