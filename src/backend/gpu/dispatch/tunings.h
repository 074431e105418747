// The autotuner's results: the kernels and tilings that were the fastest on one driver, kept in a cache file.
#ifndef LAP_BACKEND_GPU_DISPATCH_TUNINGS_H
#define LAP_BACKEND_GPU_DISPATCH_TUNINGS_H

#include "backend/gpu/dispatch/kernels.h"
#include "base/list.h"

typedef struct lap_tuned {
    uint64_t key; // see lap_tuning_key
    lap_tuning tuning;
} lap_tuned;

// A zeroed one is empty, and lives in memory alone.
typedef struct lap_tunings {
    const char *path;
    LAP_LIST(lap_tuned) list;
    lap_tuning otherwise; // for the groups that are not listed
    lap_arena arena;
} lap_tunings;

// `folder` means what lap_context_options.cache_folder does. Any failure only loses tunings.
void lap_tunings_open(lap_tunings *tunings, const char *folder, uint64_t identity);
void lap_tunings_close(lap_tunings *tunings);
void lap_tunings_save(const lap_tunings *tunings);

// Fusion groups with the same key share a tuning. Counts of tokens are rounded up to a power of two.
uint64_t lap_tuning_key(const lap_group *group);

lap_tuning lap_tunings_find(const lap_tunings *tunings, const lap_group *group);
// False if memory runs out.
bool lap_tunings_set(lap_tunings *tunings, const lap_group *group, lap_tuning tuning);

#endif
