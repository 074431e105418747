// Events as a file in Chrome's trace format, which Perfetto reads too.
#ifndef LAP_CLI_TRACE_H
#define LAP_CLI_TRACE_H

#include "base/error.h"
#include "events.h"

lap_status lap_trace_write(const char *path, const lap_events *events, lap_error *error);

#endif
