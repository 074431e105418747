// Takes out of a line what could tell whose machine it comes from.
#ifndef LAP_REPORT_REDACT_H
#define LAP_REPORT_REDACT_H

#include "base/list.h"

// Appends the line without folders, control characters, the user's name and the host's. False if memory runs
// out.
bool lap_append_redacted(lap_bytes *page, const char *line);

#endif
