// Maps that depend on one 8-bit tensor alone and end in codes, such as a quantized activation, are a lookup
// table.
#ifndef LAP_BACKEND_CPU_OPS_LOOKUP_H
#define LAP_BACKEND_CPU_OPS_LOOKUP_H

#include "backend/cpu/ops/chain.h"

typedef struct lap_lookup {
    size_t count;      // of the maps that it stands for; 0 for no table
    lap_coding coding; // of its results
    bool changes;      // any code; a copy does not
    uint8_t table[LAP_BYTE_VALUES];
} lap_lookup;

// Tabulates as many as it can of the group's nodes from `maps` on. The first of them reads `x`, as these
// codes.
lap_lookup lap_lookup_of(const lap_cpu_call *call, const lap_node *const *maps, const lap_storage *x,
                         lap_coding coding);

// Takes a tile of codes, whose columns are adjacent, through the table and then the chain.
void lap_lookup_run(const lap_lookup *lookup, const lap_chain *chain, lap_plane x, lap_tile tile);

#endif
