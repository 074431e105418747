// Events as a file in Chrome's trace format, which Perfetto reads too.
#ifndef LAP_CLI_TRACE_H
#define LAP_CLI_TRACE_H

#include "base/error.h"
#include "events.h"

// Fails now, and not after the run, if the file cannot be made.
lap_status lap_trace_check(const char *path, lap_error *error);
lap_status lap_trace_write(const char *path, const lap_events *events, lap_error *error);

#endif
