// A copy of the state that a program writes, so that a run that has failed an int64 guard can be rolled back.
#ifndef LAP_MODULE_SNAPSHOT_H
#define LAP_MODULE_SNAPSHOT_H

#include "module/import.h"

// Every run copies the snapshot, so larger state, such as a KV cache, gets none.
enum { LAP_MAX_SNAPSHOT_MIB = 1 };

// Lives in the arena of the program's graph.
typedef struct lap_snapshot {
    struct lap_snapshot_item *states; // none unless a guard can fail after the run
    size_t bytes;                     // of them all
} lap_snapshot;

static inline bool lap_snapshot_is_kept(const lap_snapshot *snapshot) {
    return snapshot->bytes <= (size_t)LAP_MAX_SNAPSHOT_MIB << 20;
}

lap_status lap_snapshot_open(lap_program *program, const lap_range_check *checks, lap_snapshot *snapshot,
                             lap_error *error);

// Saves with LAP_TO_HOST, and restores with LAP_TO_DEVICE. Does nothing unless it is kept.
lap_status lap_snapshot_transfer(const lap_snapshot *snapshot, lap_direction direction, lap_error *error);

#endif
