// Reporting failure.
#ifndef LAP_BASE_ERROR_H
#define LAP_BASE_ERROR_H

#include "lapilli/status.h"

// Fills `error`, which may be NULL. Control characters become '?', since messages quote untrusted files.
void lap_error_set(lap_error *error, lap_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Puts "PREFIX: " before the message, to say which file or tensor it is about.
void lap_error_prefix(lap_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// `return LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s", path);`
// A macro, so that compilers and analysers see the status that it gives.
#define LAP_FAIL(error, status, ...) (lap_error_set(error, status, __VA_ARGS__), (status))
// Reports a failure that was kept in a lap_error of its own.
#define LAP_FAIL_AS(error, kept) LAP_FAIL(error, (kept).status, "%s", (kept).message)
#define LAP_NO_MEMORY(error) LAP_FAIL(error, LAP_ERROR_MEMORY, "out of memory")

// Passes a failure on to the caller.
#define LAP_TRY(call)                        \
    do {                                     \
        lap_status tried_ = (call);          \
        if (tried_ != LAP_OK) return tried_; \
    } while (0)

#endif
