// Models that are named hf:ORG/REPO[/FILE], on the Hugging Face hub.
#ifndef LAP_CLI_HUB_H
#define LAP_CLI_HUB_H

#include "base/arena.h"
#include "base/error.h"

typedef enum lap_hub_need {
    LAP_HUB_MODEL, // with its tokenizer
    LAP_HUB_TOKENIZER,
} lap_hub_need;

// Gives the path on this machine for `name`, after downloading the files that are needed and not cached.
// A name without "hf:" is its own path.
lap_status lap_hub_resolve(lap_arena *arena, const char *name, lap_hub_need need, const char **path,
                           lap_error *error);

#endif
