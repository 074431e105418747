// Turns one method of a program into a graph, for given input shapes.
#ifndef LAP_IMPORT_IMPORT_H
#define LAP_IMPORT_IMPORT_H

#include "import/core/request.h"

// Adds the method's nodes to the graph, which the caller frees even after a failure.
lap_status lap_import(const lap_import_source *source, const lap_import_request *request, lap_graph *graph,
                      lap_imported *imported, lap_error *error);

void lap_store_free(lap_store *store);
// Makes later imports pass over the state from slot `first` on, which only a graph that never ran has used.
void lap_store_hide_state(lap_store *store, size_t first);

#endif
