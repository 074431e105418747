#include "llm/sampling/stops.h"

#include <stdlib.h>

#include "base/arith.h"

lap_status lap_stops_open(const char *const *texts, lap_stops *stops, lap_error *error) {
    *stops = (lap_stops){0};
    for (; texts && *texts; texts++) {
        lap_text text = lap_text_of(*texts);
        if (!text.length || lap_utf8_check(text) < text.length)
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "a stop text must be UTF-8, and not empty");
        if (!lap_bytes_append(&stops->texts, text.data, text.length + 1)) return LAP_NO_MEMORY(error);
    }
    return LAP_OK;
}

void lap_stops_close(lap_stops *stops) {
    free(stops->texts.items);
    free(stops->held.items);
    free(stops->given.items);
}

lap_status lap_stops_add(lap_stops *stops, const char *text, size_t length, lap_error *error) {
    return lap_bytes_append(&stops->held, text, length) ? LAP_OK : LAP_NO_MEMORY(error);
}

// Where a stop text first stands in the held text, or else that text's length. With `cut`, its start will do
// if the held text ends there.
static size_t find(const lap_stops *stops, bool cut) {
    lap_text held = lap_text_in(&stops->held);
    size_t first = held.length;
    for (size_t next = 0; next < stops->texts.count;) {
        lap_text stop = lap_text_of(stops->texts.items + next);
        for (size_t at = 0; at < first && (cut || stop.length <= held.length - at); at++)
            if (memcmp(held.data + at, stop.data, LAP_MIN(stop.length, held.length - at)) == 0) first = at;
        next += stop.length + 1;
    }
    return first;
}

lap_status lap_stops_take(lap_stops *stops, bool end, lap_text *text, bool *found, lap_error *error) {
    lap_bytes *held = &stops->held, *given = &stops->given;
    size_t length = find(stops, false);
    *found = length < held->count;
    if (!*found && !end) length = find(stops, true);
    given->count = 0;
    if (!lap_bytes_append(given, held->items, length) || !LAP_PUSH(given, '\0')) return LAP_NO_MEMORY(error);
    held->count -= length;
    if (held->count) memmove(held->items, held->items + length, held->count);
    *text = (lap_text){given->items, length};
    return LAP_OK;
}
