#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void lap_error_set(lap_error *error, lap_status status, const char *format, ...) {
    if (!error) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    for (char *c = error->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = '?';
}

void lap_error_prefix(lap_error *error, const char *format, ...) {
    if (!error) return;
    char prefix[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    lap_error cause = *error;
    lap_error_set(error, cause.status, "%s: %s", prefix, cause.message);
}
