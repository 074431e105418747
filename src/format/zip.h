// Reads zip and zip64 archives whose entries are stored without compression. Checksums are not checked, since
// that would read every page.
#ifndef LAP_FORMAT_ZIP_H
#define LAP_FORMAT_ZIP_H

#include "base/arena.h"
#include "base/error.h"

typedef struct lap_zip_entry {
    const char *name;
    const uint8_t *data;
    size_t size;
} lap_zip_entry;

typedef struct lap_zip {
    const lap_zip_entry *entries; // sorted by name
    size_t count;
} lap_zip;

bool lap_is_zip(const uint8_t *data, size_t size);

// The table lives in `arena` and points into `data`.
lap_status lap_zip_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_zip *zip, lap_error *error);

// NULL if there is no such entry.
const lap_zip_entry *lap_zip_find(const lap_zip *zip, const char *name);

#endif
