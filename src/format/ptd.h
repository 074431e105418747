// ExecuTorch's named data: that of .ptd files, and what a program carries itself.
#ifndef LAP_FORMAT_PTD_H
#define LAP_FORMAT_PTD_H

#include "base/list.h"
#include "format/checks.h"
#include "format/flatbuffer.h"

typedef struct lap_named {
    const char *key;
    lap_region bytes;
    bool is_tensor; // then it has the next two
    int dtype;
    lap_shape shape;
} lap_named;

// Sorted by key. It points into the files.
typedef LAP_LIST(lap_named) lap_named_data;

// Adds the entries of a .ptd file.
lap_status lap_ptd_parse(lap_region file, lap_named_data *named, lap_error *error);

// NULL if there is none.
const lap_named *lap_named_find(const lap_named_data *named, const char *key);

// The message for a key that is not found.
#define LAP_NEEDS_DATA \
    "the program keeps '%.200s' in a data file; give the .ptd files that were exported with it"

// The rest is what the readers of .pte and .ptd files have in common.

// A file's segments: the blocks of bulk data that follow its FlatBuffer.
typedef struct lap_segments {
    lap_region file;
    uint64_t base;
    lap_flat_vector table;
} lap_segments;

lap_status lap_segment_at(const lap_segments *segments, uint64_t index, lap_region *bytes, lap_error *error);
lap_status lap_named_add(lap_named_data *named, lap_flat_vector entries, const lap_segments *segments,
                         lap_error *error);
lap_status lap_read_sizes(lap_flat_table table, int field, lap_shape *shape, lap_error *error);

#define LAP_MISPLACED(error) LAP_DAMAGED(error, "its tables point outside it, so it may be truncated")

#endif
