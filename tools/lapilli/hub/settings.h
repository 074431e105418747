// The environment variables and files that huggingface_hub reads too.
#ifndef LAP_CLI_HUB_SETTINGS_H
#define LAP_CLI_HUB_SETTINGS_H

#include "base/arena.h"
#include "base/error.h"

// NULL if the variable is unset or empty.
const char *lap_setting(const char *name);
// Whether it is 1, on, yes or true, in any case.
bool lap_setting_is_on(const char *name);
// A time-out, or `usual` if the variable holds no positive number.
long lap_setting_seconds(const char *name, long usual);
// The name of the variable that forbids the network, or NULL.
const char *lap_setting_offline(void);

// The path in `variable`, or else `name` within the Hugging Face home folder.
lap_status lap_setting_path(lap_arena *arena, const char *variable, const char *name, const char **path,
                            lap_error *error);

// Reads a small file, less the white space around its text. A file that cannot be read gives "".
void lap_read_trimmed(const char *path, char *text, size_t size);
void lap_trim(char *text);

#endif
