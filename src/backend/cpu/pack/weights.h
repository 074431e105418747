// Packed weights: the matrices that the kernels cannot read in place. Quantized ones become panels, and float
// ones from a row source become plain rows. Each is packed once, whichever graphs and contexts use it.
#ifndef LAP_BACKEND_CPU_PACK_WEIGHTS_H
#define LAP_BACKEND_CPU_PACK_WEIGHTS_H

#include "backend/backend.h"
#include "os/pool.h"
#include "os/resource.h"

typedef struct lap_packed {
    lap_tensor matrix;
    struct lap_packed_copy *copy; // which other back ends may hold too
} lap_packed;

// The packed weights that one back end holds.
typedef struct lap_cpu_weights {
    lap_resource *shared; // the parent of all that CPU back ends share; its lock is held while one packs
    size_t lanes;         // rows in a panel
    LAP_LIST(lap_packed) matrices;
} lap_cpu_weights;

// Starts with none. Back ends with the same `owner`, unless it is NULL, share. False if memory runs out.
bool lap_cpu_weights_open(lap_resource *owner, size_t lanes, lap_cpu_weights *weights);
void lap_cpu_weights_close(lap_cpu_weights *weights);

// Takes hold of the matrices of the partition's linear nodes, and packs those that no back end has yet.
lap_status lap_cpu_weights_add(lap_cpu_weights *weights, const lap_partition *partition, lap_pool *pool,
                               lap_error *error);
// Whether some back end holds a packed copy, so that this one would need no memory for it.
bool lap_cpu_weights_exist(const lap_cpu_weights *weights, const lap_tensor *matrix);
// The panels of a node's matrix, or NULL.
const void *lap_cpu_weights_find(const lap_cpu_weights *weights, const lap_node *node);
// Where a constant's elements are, if it is not quantized.
const void *lap_cpu_weights_data(const lap_cpu_weights *weights, const lap_tensor *constant);

#endif
