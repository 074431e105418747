#include "events.h"

#include <stdlib.h>

#include "base/hash.h"

static bool keep(lap_events *events, const char **text) {
    if (!*text) return true;
    const char **kept = &events->texts[lap_hash_text(LAP_HASH_START, *text) % LAP_RECENT_TEXTS];
    if (!*kept || strcmp(*kept, *text) != 0) *kept = lap_arena_string(&events->arena, *text);
    *text = *kept;
    return *kept != NULL;
}

void lap_events_observe(void *user, const lap_event *event) {
    lap_events *events = user;
    lap_event e = *event;
    bool kept = events->list.count < LAP_MAX_EVENTS && keep(events, &e.kernel) && keep(events, &e.device) &&
                keep(events, &e.operators) && keep(events, &e.name) && LAP_PUSH(&events->list, e);
    events->dropped += !kept;
}

void lap_events_free(lap_events *events) {
    free(events->list.items);
    lap_arena_free(&events->arena);
}
