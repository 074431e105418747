// Crash markers: they find the kernels that take a process down while they are checked.
//
// A process cannot tell a driver's crash from being killed, which Android does at will. So it writes a marker
// to a file before each check and clears it afterwards, and a marker that is left counts as a death. One
// changes nothing. Two in a row in one variant's check put its kernel on the blocklist for a day, and each
// further one for twice as long.
#ifndef LAP_BACKEND_CRASHES_H
#define LAP_BACKEND_CRASHES_H

#include <stddef.h>
#include <stdint.h>

enum { LAP_KERNEL_NAME_BYTES = 28, LAP_MAX_CRASHES = 64 };

typedef struct lap_crash {
    uint64_t variant;
    int64_t time; // of the latest death, in seconds since 1970
    uint32_t deaths;
    char kernel[LAP_KERNEL_NAME_BYTES];
} lap_crash;

typedef struct lap_crashes {
    uint64_t hash, count; // the hash is of the rest, so that a damaged file counts as empty
    lap_crash items[LAP_MAX_CRASHES];
} lap_crashes;

// Those whose kernels should be avoided now. The path may be NULL, here and below.
void lap_crashes_read(const char *path, lap_crashes *crashes);

// Counts a death, which lap_crash_marker_clear takes back with all the variant's earlier ones. While another
// process is in a check, nothing is counted.
typedef struct lap_crash_marker {
    int file;
    uint64_t variant;
} lap_crash_marker;
lap_crash_marker lap_crash_marker_set(const char *path, const char *kernel, uint64_t variant);
void lap_crash_marker_clear(lap_crash_marker marker);

#endif
