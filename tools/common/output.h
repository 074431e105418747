// What the commands print: JSON on standard output, and progress and notes on standard error.
#ifndef LAP_TOOLS_OUTPUT_H
#define LAP_TOOLS_OUTPUT_H

#include <stdio.h>

#include "lapilli/context.h"
#include "os/clock.h"

// Writes one JSON value and a newline. A zeroed printer is ready. `key` is NULL for the
// outermost value and for the items of a list.
typedef struct lap_printer {
    FILE *file; // by default standard output
    int depth;
    bool after_value;
} lap_printer;

void lap_print_open(lap_printer *json, const char *key, char bracket);
void lap_print_close(lap_printer *json, char bracket);
// Bytes that are no UTF-8 become U+FFFD.
void lap_print_bytes(lap_printer *json, const char *key, const char *text, size_t length);
// NULL and numbers that are not finite become null.
void lap_print_text(lap_printer *json, const char *key, const char *text);
void lap_print_number(lap_printer *json, const char *key, double number);
void lap_print_bool(lap_printer *json, const char *key, bool value);
void lap_print_count(lap_printer *json, const char *key, uint64_t count);
void lap_print_digits(lap_printer *json, const char *key, const char *number);      // spelled as JSON already
void lap_print_texts(lap_printer *json, const char *key, const char *const *texts); // ends with NULL
void lap_print_ids(lap_printer *json, const char *key, const int32_t *ids, size_t count);

// Fails if anything written to standard output so far was lost.
lap_status lap_output_flush(lap_error *error);

// Keeps a line for standard error until the command has ended.
void lap_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void lap_note_all(const char *const *sentences); // ends with NULL
// Says where a context or an executor ran, in a line that comes after all others.
void lap_note_device(const lap_context_info *info);
void lap_notes_end(bool print);

// Of all the work so far, what the device in use has done, from 0 to 1.
typedef struct lap_shares {
    double nodes, arithmetic;
} lap_shares;
lap_shares lap_shares_of(const lap_context_info *info);

// Draws a bar on standard error if that is a terminal. `detail` follows the percentage.
void lap_progress(const char *label, uint64_t done, uint64_t total, const char *detail);
void lap_progress_show(void *user, const char *label, size_t done, size_t total); // as the library calls it
void lap_progress_clear(void);

typedef struct lap_size_text {
    char text[16];
} lap_size_text;

// "1.5 GiB". Use the text within the expression that made it.
lap_size_text lap_size(uint64_t bytes);

// A text from a file, with '?' for each control character. Use it within the expression that made it.
typedef struct lap_printable_text {
    char text[2 * sizeof(lap_error)];
} lap_printable_text;
lap_printable_text lap_printable(const char *text);

// How much of a device's id a table shows: an accelerator's path would crowd the row.
int lap_short_id_length(const char *device);

// A line for the device's memory, and one for a GPU's limits.
void lap_print_limits(const lap_device_info *device, const char *indent);

// The CPU's threads and the reason for them, as words or as JSON keys. Another device has no such keys.
lap_printable_text lap_threads_text(const lap_device_info *cpu);
void lap_print_threads(lap_printer *json, const lap_device_info *device);

// The most memory that this process has had resident, in bytes.
uint64_t lap_peak_rss(void);

#endif
