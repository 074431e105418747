// How much memory the machine can spare.
#ifndef LAP_OS_MEMORY_H
#define LAP_OS_MEMORY_H

#include <stdint.h>

// What could be had without swapping, within a container's limit. UINT64_MAX if the system does not say.
uint64_t lap_available_memory(void);

// All that the machine or the container has, likewise.
uint64_t lap_total_memory(void);

#endif
