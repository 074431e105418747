// --state: the file that `run` and `chat` resume from, and save to.
#ifndef LAP_CLI_STATE_H
#define LAP_CLI_STATE_H

#include "invocation.h"

// Whether there is something to resume at the path. A missing or empty file is a new start.
bool lap_state_exists(const char *path);

// Creates the context, with as many of the saved tokens as fit. The file is read first, so that a wrong one
// is refused before the weights load.
lap_status lap_invocation_resume(lap_invocation *invocation, lap_error *error);

// What was resumed; empty if nothing was.
const lap_saved_state_info *lap_invocation_resumed(const lap_invocation *invocation);

// Saves the context with the conversation of `chat`. Does nothing without --state.
lap_status lap_invocation_save(const lap_invocation *invocation, const lap_saved_state_info *chat,
                               lap_error *error);

#endif
