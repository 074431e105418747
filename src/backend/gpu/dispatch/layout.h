// The packed layout of weights in GPU memory. Repacking loses nothing and keeps the file's bits per weight,
// but for signed 6-bit sub-scales, which take a byte.
//
// A matrix is a run of quads: four rows each, the last padded with zeros. A tile is eight columns of a quad,
// so that one 16-byte load feeds four rows from the same eight activations. A quad of floats is just its
// rows, each padded to whole tiles. A quantized quad is a few planes, each padded to 16 bytes:
//
//   low      a word for each row of a tile: byte i has the low 4 bits of column i, and above them those of
//            column 4 + i. With 8-bit codes it has columns 0 to 3 whole. With 2 or 3 bits it has the low two,
//            as `high` has them for 6 bits.
//   high     the rest of a tile's codes. One bit: a word, whose byte i has (row, side) at bit 2 row + side.
//            Two bits: a word for each side, whose byte i has a row at bit 2 row. 8 bits: columns 4 to 7.
//   scale    for each block, the rows' four f16 scales, and then their offsets if the type has any.
//   sub      a byte for each row and sub-scale: lap_factor_byte, plus 128 if it is signed. Under
//            LAP_SUB_SCALE_OFFSET, sub_scale under the top 2 bits of sub_offset.
//   sub_low  a byte for each row and 64 columns: the low 4 bits of its two sub_offsets.
//
// A GPU may flush f16 denormals to zero, and small weights and most of Q6_K's scales are denormals. So a
// matrix is prescaled: its f16 numbers are stored times 2^shift, which costs a kernel one multiplication for
// each result. A shift of 10 makes them all normal. A matrix with a number of 64 or more takes less, and
// what then stays denormal is under 2^-29 of that number.
#ifndef LAP_BACKEND_GPU_DISPATCH_LAYOUT_H
#define LAP_BACKEND_GPU_DISPATCH_LAYOUT_H

#include "backend/gpu/shaders/interface.h"
#include "tensor/tensor.h"

enum { LAP_QUAD_ROWS = 4, LAP_TILE_COLUMNS = 8 };

struct lap_planes lap_layout_planes(const lap_tensor *matrix);
size_t lap_layout_quad_bytes(const lap_tensor *matrix);
size_t lap_layout_bytes(const lap_tensor *matrix);

int lap_layout_usual_shift(const lap_tensor *matrix);

// Gives the largest shift that the quad allows. If that is less than `shift`, what it wrote is of no use.
int lap_layout_pack_quad(const lap_tensor *matrix, size_t quad, int shift, uint8_t *target);

#endif
