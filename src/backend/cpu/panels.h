// Quantized matrices, repacked so that each 32-bit lane of a vector works on a row of its own.
//
// A panel is `lanes` rows. It holds their first blocks, then their second blocks, and so on, in as many bytes
// as the file has. Each field below is an array with an item for each row. A panel's block has, in this
// order:
//
//   scale     f16
//   offset    f16, if the type has one
//   factors   words, if the type has sub-scales. Four words hold 16 signed sub-scales, a byte each. Or three
//   hold
//             a nibble for each strip: the low bits of its sub-scale, those of its sub-offset, and the two
//             high bits of each.
//   strips    of 32 codes, in as many words as a code has bits
//
// A quad is four consecutive codes, in the four bytes of a word. 8-bit codes take a word a quad. Other codes
// have the low nibbles of quad q in word q % 4, the first four quads below the last four. Their higher bits
// fill the bytes of the words that follow, quad after quad.
#ifndef LAP_BACKEND_CPU_PANELS_H
#define LAP_BACKEND_CPU_PANELS_H

#include "base/pool.h"
#include "tensor/block.h"
#include "tensor/tensor.h"

enum { LAP_STRIP = 32, LAP_STRIP_QUADS = LAP_STRIP / 4 };

static inline size_t lap_factor_words(lap_scaling scaling) {
    return scaling == LAP_SUB_SCALE ? 4 : scaling == LAP_SUB_SCALE_OFFSET ? 3 : 0;
}

// Where the bits above the fourth lie, for codes of 5 or 6 bits.
static inline size_t lap_high_word(size_t bits, size_t quad) {
    return 4 + quad * (bits - 4) / 8;
}

static inline size_t lap_high_shift(size_t bits, size_t quad) {
    return quad * (bits - 4) % 8;
}

// The last panel is whole.
size_t lap_panels_bytes(const lap_tensor *matrix, size_t lanes);

// Fills zeroed memory, and releases the pages of the matrix's file as it goes. A float matrix becomes
// plain rows.
void lap_panels_pack(const lap_tensor *matrix, size_t lanes, void *panels, lap_pool *pool);

#endif
