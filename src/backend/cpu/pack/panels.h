// Quantized matrices, repacked so that each 32-bit lane of a vector works on a row of its own.
//
// A panel is `lanes` rows. It holds their first blocks, then their second blocks, and so on. Each field below
// is an array with an item for each row. A panel's block has, in this order:
//
//   scale     f16
//   offset    f16, if the type has one
//   factors   words, if the type has sub-scales: the bytes of lap_factor_byte. Under LAP_SUB_SCALE_OFFSET,
//             two words of sub-scales and two of sub-offsets have a byte for each sub-block. The last word is
//             left out: its bits fill the top two of the others' bytes, the lowest in the first word.
//   sub-blocks    of 32 codes, in as many words as a code has bits
//
// A quad is four consecutive codes, in the four bytes of a word. 8-bit codes take a word a quad. Other codes
// have their low 4 bits, or below 4 bits their low 2, in as many words: quad q in word q % that, the earlier
// quads lowest. Their higher bits fill the bytes of the words that follow, quad after quad.
#ifndef LAP_BACKEND_CPU_PACK_PANELS_H
#define LAP_BACKEND_CPU_PACK_PANELS_H

#include "os/pool.h"
#include "tensor/block.h"
#include "tensor/tensor.h"

enum { LAP_SUB_BLOCK = 32, LAP_SUB_BLOCK_QUADS = LAP_SUB_BLOCK / 4 };

static inline size_t lap_factor_words(lap_scaling scaling) {
    return lap_factor_bytes(scaling) / 4;
}

static inline size_t lap_low_bits(size_t bits) {
    return bits < 4 ? 2 : 4;
}

// Where the other bits lie, for codes of 3, 5 or 6 bits.
static inline size_t lap_high_word(size_t bits, size_t quad) {
    return lap_low_bits(bits) + quad * (bits - lap_low_bits(bits)) / 8;
}

static inline size_t lap_high_shift(size_t bits, size_t quad) {
    return quad * (bits - lap_low_bits(bits)) % 8;
}

// The lowest `bits` of each byte.
static inline uint32_t lap_byte_mask(size_t bits) {
    return ((1U << bits) - 1) * 0x01010101U;
}

// What a row takes of its panel.
size_t lap_panel_row_bytes(lap_type type, size_t columns);
// The last panel is whole.
size_t lap_panels_bytes(const lap_tensor *matrix, size_t lanes);

// Fills zeroed memory, and releases the pages of the matrix's file as it goes. A float matrix becomes
// plain rows.
void lap_panels_pack(const lap_tensor *matrix, size_t lanes, void *panels, lap_pool *pool);

#endif
