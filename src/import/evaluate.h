// Runs parts of a graph while it is imported.
#ifndef LAP_IMPORT_EVALUATE_H
#define LAP_IMPORT_EVALUATE_H

#include "import/importer.h"

// Whether the storage, as the nodes so far leave it, depends on constants alone.
bool lap_storage_is_known(lap_importer *importer, const lap_storage *storage);

// Roughly the elements that a node touches or the products that it sums.
double lap_node_cost(const lap_node *node);
#define LAP_MAX_KNOWN_COST 0x1p32 // of what is computed from constants in one import

// What an input will hold, after which the graph is valid for that alone. A failure if it is not given.
const void *lap_feed_of(lap_importer *importer, const lap_storage *input);

// Runs the nodes that the fetched temporaries need, and leaves the state as it is. False after a failure.
bool lap_try(lap_importer *importer, const lap_fetch *fetches, size_t count);

// Turns the known temporaries that the finished graph reads into constants.
void lap_fold(lap_importer *importer);

#endif
