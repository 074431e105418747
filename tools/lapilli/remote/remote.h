// --on: runs a command on another device.
#ifndef LAP_CLI_REMOTE_REMOTE_H
#define LAP_CLI_REMOTE_REMOTE_H

#include "invocation.h"
#include "remote/link.h"

// Copies lapilli and the files that `words` name, runs it there, and brings its result files back.
lap_status lap_remote_run(lap_invocation *invocation, lap_link *link, const lap_command *command,
                          char **words, int *exit_status, lap_error *error);

#endif
