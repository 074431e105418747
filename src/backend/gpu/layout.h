// How matrices lie in GPU memory. Repacking loses nothing and keeps the file's bits per weight.
//
// A matrix is a run of quads: four rows each, the last padded with zeros. A tile is eight columns of a quad,
// so that one 16-byte load feeds four rows from the same eight activations. A quad of floats is just its
// rows, each padded to whole tiles. A quantized quad is a few planes, each padded to 16 bytes:
//
//   low      a word for each row of a tile: byte i has the low 4 bits of column i, and above them of column 4
//   + i.
//            With 8-bit codes it has columns 0 to 3 whole.
//   high     the rest of a tile's codes. 5 bits: one word, whose byte i has (row, side) at bit 2 row + side.
//            6 bits: a word for each side, whose byte i has a row at bit 2 row. 8 bits: columns 4 to 7.
//   scale    for each block, the rows' four f16 scales, and then their offsets if the type has any.
//   sub      a byte for each row. LAP_SUB_SCALE: sub_scale + 128, for each 16 columns. LAP_SUB_SCALE_OFFSET:
//            sub_scale, under the top 2 bits of sub_offset, for each 32 columns.
//   sub_low  a byte for each row and 64 columns: the low 4 bits of its two sub_offsets.
#ifndef LAP_BACKEND_GPU_LAYOUT_H
#define LAP_BACKEND_GPU_LAYOUT_H

#include "backend/gpu/kernels/interface.h"
#include "tensor/tensor.h"

enum { LAP_QUAD_ROWS = 4, LAP_TILE_COLUMNS = 8 };

struct lap_planes lap_layout_planes(const lap_tensor *matrix);
size_t lap_layout_quad_bytes(const lap_tensor *matrix);
size_t lap_layout_bytes(const lap_tensor *matrix);

void lap_layout_pack_quad(const lap_tensor *matrix, size_t quad, uint8_t *target);

#endif
