// The text that a command is given.
#ifndef LAP_TOOLS_INPUT_H
#define LAP_TOOLS_INPUT_H

#include "base/error.h"
#include "base/list.h"

// Appends `prompt`, or if that is NULL the bytes of the file at `path`, where "-" is standard input.
lap_status lap_read_text(const char *prompt, const char *path, lap_bytes *text, lap_error *error);

#endif
