// The files that the loaders read beside a model's weights. Downloads and --on bring them along.
#ifndef LAP_CLI_HUB_MODEL_FILES_H
#define LAP_CLI_HUB_MODEL_FILES_H

#include <stdbool.h>

// These end with NULL. Of the tokenizers, the first that a folder has is the one that counts.
extern const char *const lap_settings_files[], *const lap_tokenizer_files[];

// By its ending.
bool lap_is_program_name(const char *file);

bool lap_is_listed(const char *const *names, const char *name);

#endif
