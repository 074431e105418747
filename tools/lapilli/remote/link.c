#include "remote/link.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/hash.h"
#include "remote/child.h"

enum { SSH_FAILURE = 255, MAX_WORDS = 16 };

// When it loses the device, adb exits with 0, 1 or 255, by its version. So our scripts add this to an exit
// status that is below it. The status travels after all the output, so one in that range shows that nothing
// was cut.
enum { ENDED = 64 };
#define PASS_STATUS_ON "status=$?; exit $((status < 64 ? status + 64 : status))\n"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

bool lap_is_plain_path(const char *path) {
    return path[0] && path[0] != '-' && !path[strspn(path, LETTERS_AND_DIGITS "._-/")];
}

lap_status lap_link_parse(const char *name, lap_link *link, lap_error *error) {
    bool adb = strcmp(name, "adb") == 0 || strncmp(name, "adb:", 4) == 0;
    const char *target = (adb || strncmp(name, "ssh:", 4) == 0) && name[3] ? name + 4 : "";
    if ((!target[0] && strcmp(name, "adb") != 0) || target[0] == '-' || strlen(target) >= sizeof link->target)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "--on takes adb, adb:SERIAL or ssh:HOST, not '%.100s'",
                        name);
    *link = (lap_link){
        .kind = adb ? LAP_LINK_ADB : LAP_LINK_SSH, .name = name, .folder = getenv("LAPILLI_REMOTE_FOLDER")};
    const char *colon = adb ? NULL : strchr(target, ':');
    if (colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]) link->port = colon + 1;
    snprintf(link->target, sizeof link->target, "%.*s",
             (int)(link->port ? (size_t)(colon - target) : strlen(target)), target);
    if (!link->folder) link->folder = adb ? "/data/local/tmp/lapilli" : ".cache/lapilli/remote";
    if (lap_is_plain_path(link->folder) && strlen(link->folder) < NAME_MAX) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                    "LAPILLI_REMOTE_FOLDER must be a short path of letters, digits and ._-/");
}

static void append(lap_shell_script *script, const char *text, size_t length) {
    script->failed |= !lap_bytes_append(&script->text, text, length);
}

void lap_shell_script_add(lap_shell_script *script, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    for (; *pattern; pattern++) {
        append(script, *pattern == '@' ? "'" : pattern, 1);
        if (*pattern != '@') continue;
        for (const char *c = va_arg(arguments, const char *); *c; c++)
            append(script, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
        append(script, "'", 1);
    }
    va_end(arguments);
}

// Runs the link's program with `verb` for adb, and up to two more words.
static lap_status call(const lap_link *link, const char *verb, bool terminal, const char *first,
                       const char *second, lap_child child, int *exit_status, lap_error *error) {
    const char *words[MAX_WORDS] = {0}, **next = words;
    if (link->kind == LAP_LINK_ADB) {
        *next++ = "adb";
        if (link->target[0]) *next++ = "-s", *next++ = link->target;
        *next++ = verb;
    } else if (link->kind == LAP_LINK_SSH) {
        *next++ = "ssh";
        if (link->port) *next++ = "-p", *next++ = link->port;
        *next++ = "-oServerAliveInterval=15"; // or it would wait for ever for a board that has lost power
        if (!terminal) *next++ = "-T";
    }
    if (terminal) *next++ = "-t", *next++ = "-e", *next++ = "none"; // a line may start with "~"
    if (link->kind == LAP_LINK_SSH) *next++ = link->target;
    *next++ = first;
    *next = second;
    child.ignores_interrupt = link->finishing;
    LAP_TRY(lap_child_run(words, child, exit_status, error));
    if (link->kind != LAP_LINK_SSH || *exit_status != SSH_FAILURE) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "cannot reach %s, or the connection was lost", link->name);
}

static lap_status require(const lap_link *link, const char *verb, const char *first, const char *second,
                          lap_child child, int success, const char *what, lap_error *error) {
    int exit_status;
    LAP_TRY(call(link, verb, false, first, second, child, &exit_status, error));
    if (exit_status == success) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "cannot %s %s; check that it is connected, and has room in %s",
                    what, link->name ? link->name : "this machine",
                    link->folder ? link->folder : "its folders");
}

// A shell runs nothing within brackets until it has read them all, so a script that is cut short does
// nothing.
lap_status lap_link_ask(const lap_link *link, lap_shell_script *script, lap_bytes *output, lap_error *error) {
    lap_shell_script whole = {.failed = script->failed};
    lap_shell_script_add(&whole, "( :\n");
    append(&whole, script->text.items, script->text.count);
    lap_shell_script_add(&whole, ")\n" PASS_STATUS_ON);
    lap_child child = {.text = &whole.text, .input = -1, .output = -1, .captured = output};
    *output = (lap_bytes){0};
    lap_status status = whole.failed
                            ? LAP_NO_MEMORY(error)
                            : require(link, "shell", "sh", NULL, child, ENDED, "run a shell on", error);
    if (status == LAP_OK && !LAP_PUSH(output, '\0')) status = LAP_NO_MEMORY(error);
    free(whole.text.items);
    free(script->text.items);
    *script = (lap_shell_script){0};
    return status;
}

// adb has commands of its own for files, and prints its progress as if it were a result.
static lap_status copy(const lap_link *link, bool outward, const char *local, const char *remote,
                       lap_error *error) {
    const char *what = outward ? "copy a file to" : "copy a file from";
    char word[PATH_MAX + 8];
    if (link->kind == LAP_LINK_ADB) {
        snprintf(word, sizeof word, "%s%s", local[0] == '-' ? "./" : "", local);
        lap_child child = {.input = -1, .output = STDERR_FILENO};
        return require(link, outward ? "push" : "pull", outward ? word : remote, outward ? remote : word,
                       child, 0, what, error);
    }
    int file = open(local, O_CLOEXEC | (outward ? O_RDONLY : O_WRONLY | O_CREAT | O_EXCL), 0666);
    if (file < 0)
        return LAP_FAIL(error, LAP_ERROR_IO, "cannot %s %s: %s", outward ? "read" : "write", local,
                        strerror(errno));
    snprintf(word, sizeof word, "cat %s%s", outward ? ">" : "", remote);
    lap_child child = {.input = outward ? file : -1, .output = outward ? STDERR_FILENO : file};
    lap_status status = require(link, NULL, word, NULL, child, 0, what, error);
    close(file);
    return status;
}

lap_status lap_link_push(const lap_link *link, const char *local, const char *remote, lap_error *error) {
    return copy(link, true, local, remote, error);
}

lap_status lap_link_pull(const lap_link *link, const char *remote, const char *local, lap_error *error) {
    return copy(link, false, local, remote, error);
}

// The command goes into a file, which leaves standard input free for the user's text. A shell's own echo and
// printf differ in what they do to backslashes, and a here-document does nothing.
static lap_status write_script(const lap_link *link, const char *job, const char *line, bool with_input,
                               lap_error *error) {
    char end[sizeof "END0123456789abcdef\n"];
    snprintf(end, sizeof end, "END%016" PRIx64 "\n", lap_hash(LAP_HASH_START, line, strlen(line)));
    lap_shell_script script = {0};
    lap_bytes output;
    lap_shell_script_add(&script, "TMPDIR=@; export TMPDIR\ncat >@/run.sh <<\\", job, job);
    lap_shell_script_add(&script, end);
    // On a terminal Ctrl-C reaches this shell too, and is the command's to deal with.
    lap_shell_script_add(&script, "trap : INT\nsh -c @ @/pid", "echo $$ >\"$0\"; exec \"$@\"", job);
    append(&script, line, strlen(line));
    lap_shell_script_add(&script, with_input ? "\n" PASS_STATUS_ON : " </dev/null\n" PASS_STATUS_ON);
    lap_shell_script_add(&script, end);
    lap_status status = lap_link_ask(link, &script, &output, error);
    free(output.items);
    return status;
}

lap_status lap_link_execute(const lap_link *link, const char *job, const char *line, bool with_input,
                            lap_bytes *output, int *exit_status, lap_error *error) {
    LAP_TRY(write_script(link, job, line, with_input, error));
    char script[PATH_MAX];
    snprintf(script, sizeof script, "%s/run.sh", job);
    struct termios settings;
    const bool terminal = with_input && !output && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO) &&
                          tcgetattr(STDIN_FILENO, &settings) == 0;
    lap_child child = {.input = with_input ? STDIN_FILENO : -1,
                       .output = STDOUT_FILENO,
                       .captured = output,
                       .relayed = !terminal};
    lap_status status = call(link, "shell", terminal, "exec sh", script, child, exit_status, error);
    if (terminal) tcsetattr(STDIN_FILENO, TCSANOW, &settings); // one that is killed leaves it raw
    LAP_TRY(status);
    if (*exit_status < ENDED || *exit_status == SSH_FAILURE)
        return LAP_FAIL(
            error, LAP_ERROR_DEVICE,
            "the connection to %s was lost, so the output may be incomplete; reconnect and run again",
            link->name);
    if (*exit_status < LAP_CANNOT_EXECUTE) *exit_status -= ENDED;
    return LAP_OK;
}
