#include "backend/accelerator.h"

#include <string.h>

// Ends `item` at its comma, and gives what follows, or NULL.
static char *cut_item(char *item) {
    char *comma = strchr(item, ',');
    if (comma) *comma = 0;
    return comma ? comma + 1 : NULL;
}

static lap_status add_option(char *item, lap_accelerator_name *name, lap_error *error) {
    char *equals = strchr(item, '=');
    if (!equals || equals == item)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "an option of %s is KEY=VALUE, not '%.80s'", name->id,
                        item);
    *equals = 0;
    if (strcmp(item, "rest") == 0) {
        name->rest = equals + 1;
        return LAP_OK;
    }
    if (name->count == LAP_MAX_ACCELERATOR_OPTIONS)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s takes at most %d options", name->id,
                        LAP_MAX_ACCELERATOR_OPTIONS);
    name->keys[name->count] = item;
    name->values[name->count++] = equals + 1;
    return LAP_OK;
}

lap_status lap_accelerator_parse(const char *text, lap_arena *arena, lap_accelerator_name *name,
                                 lap_error *error) {
    char *copy = lap_arena_text(arena, text, strlen(text));
    if (!copy) return LAP_NO_MEMORY(error);
    char *next = cut_item(copy), *colon = strchr(copy, ':');
    if (!colon || !colon[1])
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the device '%.80s' needs a library's path after a colon",
                        copy);
    *name = (lap_accelerator_name){.id = copy, .path = colon + 1, .rest = "cpu"};
    for (char *item = next; item; item = next) {
        next = cut_item(item);
        LAP_TRY(add_option(item, name, error));
    }
    return LAP_OK;
}
