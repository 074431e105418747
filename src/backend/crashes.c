#include "backend/crashes.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/hash.h"

enum { DAY = 24 * 60 * 60, MOST_DOUBLINGS = 8 };

static size_t bytes_of(const lap_crashes *crashes) {
    return offsetof(lap_crashes, items) + crashes->count * sizeof(lap_crash);
}

static uint64_t hash_of(const lap_crashes *crashes) {
    return lap_hash(LAP_HASH_START, &crashes->count, bytes_of(crashes) - sizeof crashes->hash);
}

static void load(int file, lap_crashes *crashes) {
    *crashes = (lap_crashes){0};
    if (pread(file, crashes, sizeof *crashes, 0) <= 0 || crashes->count > LAP_MAX_CRASHES ||
        crashes->hash != hash_of(crashes))
        crashes->count = 0;
}

// In place and without a flush: the file need only outlive its process, and is written twice for each check.
static void store(int file, lap_crashes *crashes) {
    crashes->hash = hash_of(crashes);
    size_t bytes = crashes->count ? bytes_of(crashes) : 0;
    if (pwrite(file, crashes, bytes, 0) >= 0) (void)!ftruncate(file, (off_t)bytes);
}

// Takes out the variant's record, or gives an empty one.
static lap_crash take(lap_crashes *crashes, uint64_t variant) {
    for (size_t i = 0; i < crashes->count; i++) {
        lap_crash found = crashes->items[i];
        if (found.variant != variant) continue;
        crashes->items[i] = crashes->items[--crashes->count];
        return found;
    }
    return (lap_crash){.variant = variant};
}

// A board without a clock may start in the past.
static bool is_current(const lap_crash *crash) {
    return crash->deaths >= 2 && fabs(difftime(time(NULL), (time_t)crash->time)) <
                                     DAY << LAP_MIN(crash->deaths - 2, MOST_DOUBLINGS);
}

void lap_crashes_read(const char *path, lap_crashes *crashes) {
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    crashes->count = 0;
    if (file < 0) return;
    load(file, crashes);
    close(file);
    for (size_t i = crashes->count; i-- > 0;)
        if (!is_current(&crashes->items[i])) take(crashes, crashes->items[i].variant);
}

lap_crash_marker lap_crash_marker_set(const char *path, const char *kernel, uint64_t variant) {
    int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0) {
        close(file);
        file = -1;
    }
    if (file < 0) return (lap_crash_marker){-1, variant};
    lap_crashes crashes;
    load(file, &crashes);
    lap_crash crash = take(&crashes, variant);
    crash.deaths++;
    crash.time = time(NULL);
    snprintf(crash.kernel, sizeof crash.kernel, "%s", kernel);
    crashes.count = LAP_MIN(crashes.count, LAP_MAX_CRASHES - 1);
    crashes.items[crashes.count++] = crash;
    store(file, &crashes);
    return (lap_crash_marker){file, variant};
}

void lap_crash_marker_clear(lap_crash_marker marker) {
    if (marker.file < 0) return;
    lap_crashes crashes;
    load(marker.file, &crashes);
    take(&crashes, marker.variant);
    store(marker.file, &crashes);
    close(marker.file);
}
