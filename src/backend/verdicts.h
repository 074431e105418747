// The verdict cache: which of one driver's kernels have passed the self-check, and which are on its
// blocklist. Processes share it through a file.
#ifndef LAP_BACKEND_VERDICTS_H
#define LAP_BACKEND_VERDICTS_H

#include <stdint.h>

#include "backend/crashes.h"
#include "base/arena.h"
#include "base/list.h"

// A kernel with the specialization constants that one fusion group gives it.
typedef struct lap_variant {
    const char *kernel;
    uint64_t exact;  // a hash of the kernel and all its constants; a pass holds only for this
    uint64_t family; // a hash of what goes on the blocklist if it fails
} lap_variant;

// The family of all a kernel's variants.
uint64_t lap_kernel_key(const char *kernel);

// The last comes from crashes.h, lapses, and is not saved with the others.
typedef enum lap_outcome { LAP_RIGHT, LAP_WRONG, LAP_UNCOMPILED, LAP_CRASHED } lap_outcome;

typedef struct lap_kernel_verdict {
    uint64_t key;
    int64_t checked_size; // the longest sum or farthest position at which it has passed
    uint32_t outcome;     // a lap_outcome
    char kernel[LAP_KERNEL_NAME_BYTES];
} lap_kernel_verdict;

// A zeroed one is empty, lives in memory alone, and asks for no checks.
typedef struct lap_verdict_cache {
    bool checks; // variants without a verdict should be checked
    const char *path, *crashes_path;
    LAP_LIST(lap_kernel_verdict) entries;
    size_t faults; // the entries on the blocklist
    lap_arena arena;
} lap_verdict_cache;

// `folder` means what lap_context_options.cache_folder does. Any failure only loses verdicts.
void lap_verdicts_open(lap_verdict_cache *verdicts, const char *folder, uint64_t identity);
void lap_verdicts_close(lap_verdict_cache *verdicts);
// Writes the file, with what other processes have added to it.
void lap_verdicts_save(lap_verdict_cache *verdicts);

static inline bool lap_verdicts_have_faults(const lap_verdict_cache *verdicts) {
    return verdicts && verdicts->faults;
}

bool lap_verdicts_blocks(const lap_verdict_cache *verdicts, lap_variant variant);
bool lap_verdicts_trusts(const lap_verdict_cache *verdicts, lap_variant variant, int64_t checked_size);

void lap_verdicts_trust(lap_verdict_cache *verdicts, lap_variant variant, int64_t checked_size);
// Puts the variant on the blocklist, and saves. False if the verdict cache is NULL or memory runs out.
bool lap_verdicts_block(lap_verdict_cache *verdicts, lap_variant variant, lap_outcome why);

// "matmul (wrong), rope (crashed)"
typedef struct lap_verdicts_text {
    char text[1024];
} lap_verdicts_text;
lap_verdicts_text lap_verdicts_print(const lap_verdict_cache *verdicts);

#endif
