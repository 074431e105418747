// Reporting failure.
#ifndef LAP_BASE_ERROR_H
#define LAP_BASE_ERROR_H

#include "lapilli/status.h"

// A message is a cause, and often advice on the way out. In a format, this marks where the advice begins:
// `"the GPU's memory is full" LAP_ADVICE ", so use a shorter context"`. The message does not show it. Mark
// the errors whose advice a caller may leave out or replace, as a recovery does.
#define LAP_ADVICE "\037"

// Fills `error`, which may be NULL. Control characters become '?', since messages quote untrusted files.
void lap_error_set(lap_error *error, lap_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Puts "PREFIX: " before the message, to say which file or tensor it is about.
void lap_error_prefix(lap_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// The length of the message without its marked advice.
int lap_error_cause_length(const lap_error *error);
bool lap_error_has_advice(const lap_error *error);

// Fills `error`, which may be NULL, from another.
void lap_error_copy(lap_error *error, const lap_error *kept);

// `return LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s", path);`
// A macro, so that compilers and analysers see the status that it gives.
#define LAP_FAIL(error, status, ...) (lap_error_set(error, status, __VA_ARGS__), (status))
// Reports a failure that was kept in a lap_error of its own.
#define LAP_FAIL_AS(error, kept) (lap_error_copy(error, &(kept)), (kept).status)
#define LAP_NO_MEMORY(error) LAP_FAIL(error, LAP_ERROR_MEMORY, "out of memory")

// Passes a failure on to the caller.
#define LAP_TRY(call)                        \
    do {                                     \
        lap_status tried_ = (call);          \
        if (tried_ != LAP_OK) return tried_; \
    } while (0)

#endif
