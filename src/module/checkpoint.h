// A copy of the state that a program writes, so that a run that has failed a guard can be taken back.
#ifndef LAP_MODULE_CHECKPOINT_H
#define LAP_MODULE_CHECKPOINT_H

#include "module/module.h"

// Each run would copy it, which a KV cache is too large for.
enum { LAP_MAX_CHECKPOINT_MIB = 1 };

// Lives in the arena of the program's graph.
typedef struct lap_checkpoint {
    struct lap_saved_state *states; // none unless a guard can fail after the run
    size_t bytes;                   // of them all
} lap_checkpoint;

static inline bool lap_checkpoint_is_kept(const lap_checkpoint *checkpoint) {
    return checkpoint->bytes <= (size_t)LAP_MAX_CHECKPOINT_MIB << 20;
}

lap_status lap_checkpoint_open(lap_program *program, const lap_range_check *checks,
                               lap_checkpoint *checkpoint, lap_error *error);

// Saves with LAP_TO_HOST, and restores with LAP_TO_DEVICE. Does nothing unless it is kept.
lap_status lap_checkpoint_transfer(const lap_checkpoint *checkpoint, lap_direction direction,
                                   lap_error *error);

#endif
