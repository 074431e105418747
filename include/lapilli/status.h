// Results, errors and the version.
#ifndef LAPILLI_STATUS_H
#define LAPILLI_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define LAP_API extern "C" __attribute__((visibility("default")))
#else
#define LAP_API __attribute__((visibility("default")))
#endif

typedef enum lap_status {
    LAP_OK = 0,
    LAP_ERROR_ARGUMENT,    // the caller asked for something impossible
    LAP_ERROR_IO,          // a file is missing, or cannot be read or written
    LAP_ERROR_FORMAT,      // a file is damaged, or is not what it should be
    LAP_ERROR_UNSUPPORTED, // valid input that this version cannot run
    LAP_ERROR_MEMORY,      // host or device memory ran out
    LAP_ERROR_DEVICE,      // a device is missing or has failed
    LAP_ERROR_CONTEXT_FULL,
    LAP_ERROR_CANCELLED,
    LAP_ERROR_NO_TOKENIZER, // the model comes without one
} lap_status;

typedef struct lap_error {
    lap_status status;
    char message[1020]; // one sentence: the cause, and the way out where there is one
} lap_error;

// "MAJOR.MINOR.PATCH".
LAP_API const char *lap_version(void);

#endif
