// Subgraph evaluation: runs parts of a graph while it is imported, for constant folding and for operators
// that need a tensor's elements.
#ifndef LAP_IMPORT_EVALUATE_H
#define LAP_IMPORT_EVALUATE_H

#include "import/core/importer.h"

// Whether the storage, as the nodes so far leave it, is known: it depends on constants alone.
bool lap_storage_is_known(lap_importer *importer, const lap_storage *storage);

// The elements that the request feeds to an input. Asking makes the graph single-use, and fails the import if
// there are none.
const void *lap_feed_of(lap_importer *importer, const lap_storage *input);

// Runs a range check now, on the storage of its index. If the check fails, so does the import.
bool lap_passes(lap_importer *importer, const lap_range_check *check, const void *memory);

// As lap_expect_range, for an overflow guard (see import/core/wide.h). False, and no failure, if `x` is known
// to be outside.
bool lap_add_guard(lap_call *call, lap_value x, int64_t low, int64_t end);
// Fails the import as a guard would fail the run.
void lap_fail_as_overflow(lap_call *call);

// subgraph.c

// Roughly the elements that a node touches or the products that it sums.
double lap_node_cost(const lap_node *node);
#define LAP_MAX_KNOWN_COST 0x1p32 // of what is computed from constants in one import

// Runs the nodes that the fetched temporaries need, and leaves the state as it is. False after a failure.
bool lap_evaluate_subgraph(lap_importer *importer, const lap_fetch *fetches, size_t count);

// fold.c

// Turns the known temporaries that the finished graph reads into constants.
void lap_fold(lap_importer *importer);

#endif
