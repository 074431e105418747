#include "remote/link.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "remote/child.h"

enum { SSH_FAILURE = 255, MAX_WORDS = 10 };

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

static void append(lap_script_text *script, const char *text, size_t length) {
    script->failed |= !lap_bytes_append(&script->text, text, length);
}

void lap_script_add(lap_script_text *script, const char *pattern, ...) {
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
static lap_status call(const lap_link *link, const char *verb, const char *first, const char *second,
                       lap_child child, int *exit_status, lap_error *error) {
    const char *words[MAX_WORDS] = {0}, **next = words;
    if (link->kind == LAP_LINK_ADB) {
        *next++ = "adb";
        if (link->target[0]) *next++ = "-s", *next++ = link->target;
        *next++ = verb;
    } else if (link->kind == LAP_LINK_SSH) {
        *next++ = "ssh";
        if (link->port) *next++ = "-p", *next++ = link->port;
        *next++ = "-T";
        *next++ = link->target;
    }
    *next++ = first;
    *next = second;
    child.ignores_interrupt = link->finishing;
    LAP_TRY(lap_child_run(words, child, exit_status, error));
    if (link->kind != LAP_LINK_SSH || *exit_status != SSH_FAILURE) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "cannot reach %s, or the connection was lost", link->name);
}

static lap_status require(const lap_link *link, const char *verb, const char *first, const char *second,
                          lap_child child, const char *what, lap_error *error) {
    int exit_status;
    LAP_TRY(call(link, verb, first, second, child, &exit_status, error));
    if (exit_status == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "cannot %s %s; check that it is connected, and has room in %s",
                    what, link->name ? link->name : "this machine",
                    link->folder ? link->folder : "its folders");
}

lap_status lap_link_ask(const lap_link *link, lap_script_text *script, lap_bytes *output, lap_error *error) {
    lap_child child = {.text = &script->text, .input = -1, .output = -1, .captured = output};
    *output = (lap_bytes){0};
    lap_status status = script->failed ? LAP_NO_MEMORY(error)
                                       : require(link, "shell", "sh", NULL, child, "run a shell on", error);
    if (status == LAP_OK && !LAP_PUSH(output, '\0')) status = LAP_NO_MEMORY(error);
    free(script->text.items);
    *script = (lap_script_text){0};
    return status;
}

// adb has commands of its own for files, and prints its progress as if it were a result.
static lap_status copy(const lap_link *link, bool outward, const char *near, const char *far,
                       lap_error *error) {
    const char *what = outward ? "copy a file to" : "copy a file from";
    char word[PATH_MAX + 8];
    if (link->kind == LAP_LINK_ADB) {
        snprintf(word, sizeof word, "%s%s", near[0] == '-' ? "./" : "", near);
        lap_child child = {.input = -1, .output = STDERR_FILENO};
        return require(link, outward ? "push" : "pull", outward ? word : far, outward ? far : word, child,
                       what, error);
    }
    int file = open(near, O_CLOEXEC | (outward ? O_RDONLY : O_WRONLY | O_CREAT | O_EXCL), 0666);
    if (file < 0)
        return LAP_FAIL(error, LAP_ERROR_IO, "cannot %s %s: %s", outward ? "read" : "write", near,
                        strerror(errno));
    snprintf(word, sizeof word, "cat %s%s", outward ? ">" : "", far);
    lap_child child = {.input = outward ? file : -1, .output = outward ? STDERR_FILENO : file};
    lap_status status = require(link, NULL, word, NULL, child, what, error);
    close(file);
    return status;
}

lap_status lap_link_push(const lap_link *link, const char *near, const char *far, lap_error *error) {
    return copy(link, true, near, far, error);
}

lap_status lap_link_pull(const lap_link *link, const char *far, const char *near, lap_error *error) {
    return copy(link, false, near, far, error);
}

lap_status lap_link_execute(const lap_link *link, const char *far, bool with_input, lap_bytes *output,
                            int *exit_status, lap_error *error) {
    lap_child child = {.input = with_input ? STDIN_FILENO : -1, .output = STDOUT_FILENO, .captured = output};
    return call(link, "shell", "sh", far, child, exit_status, error);
}
