// Computes a node with its slow reference kernel, a part of the output at a time, to save memory or time.
// `memory` is by storage id.
#ifndef LAP_CHECK_PARTS_H
#define LAP_CHECK_PARTS_H

#include "backend/group.h"
#include "os/pool.h"

// Storage ids stay below this, as those of one fusion group do once it is numbered anew.
enum { LAP_GROUP_STORAGES = LAP_MAX_GROUP_NODES * (LAP_MAX_INPUTS + 1) };

// Computes all of it. No more than a part of a matrix's file stays in memory.
lap_status lap_compute_whole(const lap_node *node, void *const *memory, lap_pool *pool, lap_error *error);

// A spot check: of a costly node, computes only parts at the start, the middle and the end of the output.
// Their sums have their full length.
lap_status lap_compute_samples(const lap_node *node, void *const *memory, lap_pool *pool, lap_error *error);

// Keeps `count` indices of an axis.
static inline void lap_narrow(lap_value *x, int axis, int64_t first, int64_t count) {
    x->offset += first * x->stride[axis];
    x->shape.size[axis] = count;
}

#endif
