// Keeps what an observer is told, for a trace or a profile.
#ifndef LAP_CLI_EVENTS_H
#define LAP_CLI_EVENTS_H

#include "base/arena.h"
#include "base/list.h"
#include "lapilli/context.h"

enum { LAP_MAX_EVENTS = 1 << 20, LAP_RECENT_TEXTS = 1 << 12 };

// Zeroed, it is empty.
typedef struct lap_events {
    LAP_LIST(lap_event) list;
    size_t dropped;                      // past the limit, or for want of memory
    const char *texts[LAP_RECENT_TEXTS]; // by hash, so that most are kept once
    lap_arena arena;
} lap_events;

void lap_events_observe(void *user, const lap_event *event);
void lap_events_free(lap_events *events);

#endif
