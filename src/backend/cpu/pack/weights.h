// The matrices that a back end cannot read in place: quantized ones as panels, and float ones from a source
// as plain rows. Each is converted once, whichever graphs use it.
#ifndef LAP_BACKEND_CPU_PACK_WEIGHTS_H
#define LAP_BACKEND_CPU_PACK_WEIGHTS_H

#include "backend/backend.h"
#include "backend/cpu/pack/pages.h"
#include "os/pool.h"

typedef struct lap_packed {
    lap_tensor matrix;
    void *panels;
} lap_packed;

// Zeroed, it is empty.
typedef struct lap_cpu_weights {
    LAP_LIST(lap_packed) matrices;
    LAP_LIST(lap_pages) memory;
} lap_cpu_weights;

// Converts the matrices of the partition's linear nodes, but for those that are here already.
lap_status lap_cpu_weights_add(lap_cpu_weights *weights, const lap_partition *partition, size_t lanes,
                               lap_pool *pool, lap_error *error);
// The panels of a node's matrix, or NULL.
const void *lap_cpu_weights_find(const lap_cpu_weights *weights, const lap_node *node);
// Where a constant's elements are, if it is not quantized.
const void *lap_cpu_weights_data(const lap_cpu_weights *weights, const lap_tensor *constant);
void lap_cpu_weights_free(lap_cpu_weights *weights);

#endif
