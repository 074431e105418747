// The CPU back end. It runs every node.
#ifndef LAP_BACKEND_CPU_CPU_H
#define LAP_BACKEND_CPU_CPU_H

#include "backend/backend.h"
#include "os/pool.h"
#include "os/resource.h"

// `kernels` may be NULL, and `threads` 0, for the best choice. Threads start when the first partition is
// prepared.
lap_status lap_cpu_open(const char *kernels, int threads, lap_backend **backend, lap_error *error);
// The same, but it shares its packed weights with the other CPU back ends of that owner.
lap_status lap_cpu_open_shared(lap_resource *owner, const char *kernels, int threads, lap_backend **backend,
                               lap_error *error);

// Lets the back end multiply float models in f16, if its kernel set has that arithmetic.
void lap_cpu_allow_f16(lap_backend *backend);

// Computes one node with its reference kernel, outside any partition. `memory` is by storage id.
lap_status lap_cpu_evaluate(const lap_node *node, void *const *memory, lap_pool *pool, lap_error *error);

#endif
