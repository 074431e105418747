// Runs the maps at the end of a fusion group on one tile of its result, while that is in the L1 cache. The
// tile is f32, and operands in memory may be 8-bit codes.
#ifndef LAP_BACKEND_CPU_OPS_CHAIN_H
#define LAP_BACKEND_CPU_OPS_CHAIN_H

#include <stdalign.h>

#include "backend/cpu/ops/kernel.h"

enum { LAP_TILE_ELEMENTS = 4096 };

typedef struct lap_tile_buffer {
    alignas(LAP_CACHE_LINE) float data[LAP_TILE_ELEMENTS];
} lap_tile_buffer;

// The start of some elements: of 32 bits, or codes if the coding has a scale.
typedef struct lap_elements {
    char *data;
    lap_coding coding;
} lap_elements;

// Where a tile lies among them, counted in elements.
typedef struct lap_tile {
    int64_t at, down, across;
    size_t rows, columns;
} lap_tile;

// The bytes that stand for a tensor's codes, whether or not memory holds it so.
lap_coding lap_coding_of(const lap_cpu_isa *isa, const lap_quant_params *quant);
lap_elements lap_elements_of(const lap_cpu_call *call, const lap_value *x);

static inline lap_plane lap_plane_of(lap_elements x, lap_tile tile) {
    return (lap_plane){x.data + tile.at * (x.coding.scale ? 1 : (int64_t)sizeof(float)), tile.down,
                       tile.across};
}

void lap_copy_codes(lap_plane y, lap_plane x, size_t rows, size_t columns);

// Gives a tile whose columns are adjacent or broadcast: in place if it can, and otherwise in the buffer.
lap_plane lap_load_tile(const lap_cpu_isa *isa, lap_elements x, lap_tile tile, float *buffer);
// `x` has adjacent columns.
void lap_store_tile(const lap_cpu_isa *isa, lap_elements y, lap_tile tile, lap_plane x);

// Epilogues as LAP_FUSE_CHAIN describes them.
typedef struct lap_chain {
    const lap_cpu_call *call;
    const lap_node *const *maps;
    size_t count;   // those after these are part of storing codes
    lap_elements y; // the group's output
} lap_chain;

// The call's epilogues from number `first` on.
lap_chain lap_chain_of(const lap_cpu_call *call, size_t first);

// Takes `x`, the result of the node before the chain, to the tile of the output. `x` may be in the buffer.
void lap_chain_run(const lap_chain *chain, lap_plane x, lap_tile tile, float *buffer);
// The same from elements that lie densely, which may be codes.
void lap_chain_run_from(const lap_chain *chain, lap_elements x, lap_tile tile, float *buffer);

#endif
