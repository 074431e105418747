// A shell on another device, through the adb or ssh program. Nothing listens on either side.
#ifndef LAP_CLI_REMOTE_LINK_H
#define LAP_CLI_REMOTE_LINK_H

#include "base/error.h"
#include "base/list.h"

typedef enum lap_link_kind { LAP_LINK_LOCAL, LAP_LINK_ADB, LAP_LINK_SSH } lap_link_kind;

// A shell's exit statuses.
enum { LAP_CANNOT_EXECUTE = 126, LAP_NOT_FOUND = 127 };

// A zeroed one is this machine.
typedef struct lap_link {
    lap_link_kind kind;
    const char *name;   // as the user gave it
    char target[256];   // a serial, which may be empty, or a host
    const char *port;   // or NULL
    const char *folder; // for our files there
    bool finishing;     // Ctrl-C has come, and no longer stops commands
} lap_link;

// "adb", "adb:SERIAL", "ssh:HOST" or "ssh:HOST:PORT".
lap_status lap_link_parse(const char *name, lap_link *link, lap_error *error);

// A shell script in the making. After a failure to grow, it fails to run.
typedef struct lap_shell_script {
    lap_bytes text;
    bool failed;
} lap_shell_script;

// Appends the pattern, with each @ replaced by the next argument, quoted.
void lap_shell_script_add(lap_shell_script *script, const char *pattern, ...);

// Runs the script and empties it. `output` gets what it printed, with a NUL after it, for the caller to free.
// It travels as input, so that neither the user's login shell nor a limit on commands can change it.
lap_status lap_link_ask(const lap_link *link, lap_shell_script *script, lap_bytes *output, lap_error *error);

// These take a remote path that needs no quoting.
lap_status lap_link_push(const lap_link *link, const char *local, const char *remote, lap_error *error);
lap_status lap_link_pull(const lap_link *link, const char *remote, const char *local, lap_error *error);

// Runs a command line, which is quoted for the shell, and gives its exit status. `job` is a folder there,
// which needs no quoting, for its script and the file "pid". It has our standard input if `with_input`, on a
// terminal of its own if all our streams are one. `output` gets what it prints; if that is NULL, we print it.
lap_status lap_link_execute(const lap_link *link, const char *job, const char *line, bool with_input,
                            lap_bytes *output, int *exit_status, lap_error *error);

// Letters, digits and a few signs that mean nothing to a shell.
bool lap_is_plain_path(const char *path);

#endif
