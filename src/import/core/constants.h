// The constant pool: the numbers, computed tables and converted weights that importing makes.
//
// A back end knows a constant by its address. So each is made once, and lives as long as the back ends do.
#ifndef LAP_IMPORT_CONSTANTS_H
#define LAP_IMPORT_CONSTANTS_H

#include "import/core/lowering.h"

// A hash table of them. A zeroed one is empty and ready.
typedef struct lap_constants {
    struct lap_kept *table; // open addressing; the capacity is 0 or a power of two
    size_t count, capacity;
    size_t computed_bytes, converted_bytes;
    LAP_LIST(void *) drafts; // from lap_draft, and not yet given to lap_keep
} lap_constants;

lap_constants *lap_importer_constants(lap_importer *importer);
void lap_constants_drop_drafts(lap_constants *constants);
void lap_constants_free(lap_constants *constants);

// The stored constant in the type that its dtype is computed in. It stays in the file if it has that type.
lap_value lap_stored_value(lap_call *call, const lap_stored_tensor *stored);
// The same, but a float64 is rounded to f32.
lap_value lap_stored_narrow_value(lap_call *call, const lap_stored_tensor *stored);

// Memoizes work on a weight: gives the same memory for the same address and size, for as long as the pool
// lives. Zeroed at first; NULL after a failure.
void *lap_memo(lap_call *call, const void *subject, size_t bytes);

#endif
