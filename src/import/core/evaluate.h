// Runs parts of a graph while it is imported.
#ifndef LAP_IMPORT_EVALUATE_H
#define LAP_IMPORT_EVALUATE_H

#include "import/core/importer.h"

// Whether the storage, as the nodes so far leave it, depends on constants alone.
bool lap_storage_is_known(lap_importer *importer, const lap_storage *storage);

// Roughly the elements that a node touches or the products that it sums.
double lap_node_cost(const lap_node *node);
#define LAP_MAX_KNOWN_COST 0x1p32 // of what is computed from constants in one import

// What an input will hold, after which the graph is valid for that alone. A failure if it is not given.
const void *lap_feed_of(lap_importer *importer, const lap_storage *input);

// Runs the nodes that the fetched temporaries need, and leaves the state as it is. False after a failure.
bool lap_evaluate_subgraph(lap_importer *importer, const lap_fetch *fetches, size_t count);

// Runs a check in the middle of importing, which it fails unless it passes.
bool lap_passes(lap_importer *importer, const lap_range_check *check, const void *memory);

// As lap_expect_range, for a guard (see import/core/wide.h). False, and no failure, if `x` is known to be
// outside.
bool lap_add_guard(lap_call *call, lap_value x, int64_t low, int64_t end);
// Fails the import as a guard would fail the run.
void lap_fail_as_overflow(lap_call *call);

// Turns the known temporaries that the finished graph reads into constants.
void lap_fold(lap_importer *importer);

#endif
