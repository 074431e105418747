#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// lap_error is public and has no field for it, so the length of the advice is kept in the last two bytes of
// `message`, past the end of any text. python/lapilli/_native.py reads it too.
typedef uint16_t advice_length;
enum { TEXT_BYTES = sizeof((lap_error){0}.message) - sizeof(advice_length) };

void lap_error_set(lap_error *error, lap_status status, const char *format, ...) {
    if (!error) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, TEXT_BYTES, format, arguments);
    va_end(arguments);
    error->status = status;
    // The last mark is the format's: only a cause quotes untrusted text, which might hold others.
    char *mark = strchr(format, *LAP_ADVICE) ? strrchr(error->message, *LAP_ADVICE) : NULL;
    advice_length advice = mark ? (advice_length)strlen(mark + 1) : 0;
    if (mark) memmove(mark, mark + 1, advice + 1U);
    memcpy(error->message + TEXT_BYTES, &advice, sizeof advice);
    for (char *c = error->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = '?';
}

// In an error that was filled by hand, the stored length may be anything.
int lap_error_cause_length(const lap_error *error) {
    size_t length = strnlen(error->message, TEXT_BYTES);
    advice_length advice;
    memcpy(&advice, error->message + TEXT_BYTES, sizeof advice);
    return (int)(advice <= length ? length - advice : length);
}

bool lap_error_has_advice(const lap_error *error) {
    return error->message[lap_error_cause_length(error)] != '\0';
}

static void restate(lap_error *error, const char *prefix, const char *separator, lap_error kept) {
    int cause = lap_error_cause_length(&kept);
    lap_error_set(error, kept.status, "%s%s%.*s" LAP_ADVICE "%s", prefix, separator, cause, kept.message,
                  kept.message + cause);
}

void lap_error_copy(lap_error *error, const lap_error *kept) {
    restate(error, "", "", *kept);
}

void lap_error_prefix(lap_error *error, const char *format, ...) {
    if (!error) return;
    char prefix[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    restate(error, prefix, ": ", *error);
}
