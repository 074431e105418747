// Watches generated text for the texts that end it.
#ifndef LAP_LLM_SAMPLING_STOPS_H
#define LAP_LLM_SAMPLING_STOPS_H

#include "base/error.h"
#include "text/utf8.h"

// A zeroed one has no stop texts, and passes everything on.
typedef struct lap_stops {
    lap_bytes texts; // each with its NUL
    lap_bytes held;  // has arrived, and is not given yet
    lap_bytes given;
} lap_stops;

// Copies `texts`, which is NULL or ends with NULL. Close `stops` whether or not this succeeds.
lap_status lap_stops_open(const char *const *texts, lap_stops *stops, lap_error *error);
void lap_stops_close(lap_stops *stops);

lap_status lap_stops_add(lap_stops *stops, const char *text, size_t length, lap_error *error);

// Gives what comes before the first stop text, if one is `*found`. Otherwise it gives all that cannot be the
// start of one, or at the `end` all. The text has a NUL after it, and is valid until the next call.
lap_status lap_stops_take(lap_stops *stops, bool end, lap_text *text, bool *found, lap_error *error);

#endif
