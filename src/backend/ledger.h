// What is known of one driver's kernels: which have given right results, and which are set aside. Processes
// share it through a cache file.
#ifndef LAP_BACKEND_LEDGER_H
#define LAP_BACKEND_LEDGER_H

#include <stdint.h>

#include "backend/crashes.h"
#include "base/arena.h"
#include "base/list.h"

// A kernel, as a step would use it.
typedef struct lap_variant {
    const char *kernel;
    uint64_t exact;  // with all its specializations, for which a pass holds
    uint64_t family; // what is set aside if it fails
} lap_variant;

// The family of all a kernel's variants.
uint64_t lap_kernel_key(const char *kernel);

// The last comes from crashes.h, lapses, and is not saved with the others.
typedef enum lap_standing { LAP_RIGHT, LAP_WRONG, LAP_UNCOMPILED, LAP_CRASHED } lap_standing;

typedef struct lap_entry {
    uint64_t key;
    int64_t reach; // the longest sum or farthest position that it was right at
    uint32_t standing;
    char kernel[LAP_KERNEL_NAME_BYTES];
} lap_entry;

// A zeroed one is empty, lives in memory alone, and asks for no checks.
typedef struct lap_ledger {
    bool checks; // variants without a verdict should be checked
    const char *path, *crashes_path;
    LAP_LIST(lap_entry) entries;
    size_t faults; // the entries that are not right
    lap_arena arena;
} lap_ledger;

// `folder` means what lap_context_options.cache_folder does. Any failure only loses verdicts.
void lap_ledger_open(lap_ledger *ledger, const char *folder, uint64_t identity);
void lap_ledger_close(lap_ledger *ledger);
// Writes the file, with what other processes have added to it.
void lap_ledger_save(lap_ledger *ledger);

static inline bool lap_ledger_has_faults(const lap_ledger *ledger) {
    return ledger && ledger->faults;
}

bool lap_ledger_bars(const lap_ledger *ledger, lap_variant variant);
bool lap_ledger_trusts(const lap_ledger *ledger, lap_variant variant, int64_t reach);

void lap_ledger_trust(lap_ledger *ledger, lap_variant variant, int64_t reach);
// Sets the variant aside, and saves. False if the ledger is NULL or memory runs out.
bool lap_ledger_bar(lap_ledger *ledger, lap_variant variant, lap_standing why);

// "matmul (wrong), rope (crashed)"
typedef struct lap_ledger_text {
    char text[1024];
} lap_ledger_text;
lap_ledger_text lap_ledger_print(const lap_ledger *ledger);

#endif
