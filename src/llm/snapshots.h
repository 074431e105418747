// Copies of a context's recurrent state at a few positions, in the host's memory. A rewind goes back to the
// nearest, and computes only the tokens after it.
#ifndef LAP_LLM_SNAPSHOTS_H
#define LAP_LLM_SNAPSHOTS_H

#include "llm/state.h"

enum { LAP_MAX_SNAPSHOTS = 16, LAP_SNAPSHOT_SPACING = 16 };

typedef struct lap_recurrent_snapshot {
    int32_t position; // tokens that the state had seen
    char *data;       // each part that is no full cache, in their order
} lap_recurrent_snapshot;

typedef struct lap_snapshots {
    lap_recurrent_snapshot items[LAP_MAX_SNAPSHOTS]; // by rising position
    size_t count, capacity; // the capacity is 0 if there is no such state, or too much
    size_t bytes;           // of each
    int32_t pinned;         // the position of one that is never evicted
} lap_snapshots;

// Sets the size and the capacity of empty snapshots.
void lap_snapshots_plan(lap_snapshots *snapshots, const lap_state_parts *parts);

// Frees those after `position`, and so at 0 all.
void lap_snapshots_drop_after(lap_snapshots *snapshots, int32_t position);

// The position of the latest one up to `position`, or else 0.
int32_t lap_snapshots_nearest(const lap_snapshots *snapshots, int32_t position);

// Gives the memory for a new latest one, or NULL if there is none. It may evict another.
char *lap_snapshots_add(lap_snapshots *snapshots, int32_t position);

// Copies the state, unless the latest snapshot is at that position already, or memory is short.
lap_status lap_snapshots_take(lap_snapshots *snapshots, const lap_state_parts *parts, int32_t position,
                              lap_error *error);
// Gives the state the latest snapshot.
lap_status lap_snapshots_restore(const lap_snapshots *snapshots, const lap_state_parts *parts,
                                 lap_error *error);

#endif
