// What GGUF's quantized blocks mean, apart from how each type packs its bits.
//
// Every quantized type is unsigned codes and a few scales. For element i of a block, with s = i / 16:
//
//     weight = (scale * sub_scale[s]) * (level(code[i]) - zero) + (offset * sub_offset[s])
//
// level() is the identity, or lap_iq4_levels. Back ends repack from this form, so a new type is one unpacker.
#ifndef LAP_TENSOR_BLOCK_H
#define LAP_TENSOR_BLOCK_H

#include "tensor/type.h"

enum { LAP_BLOCK_MAX = 256 };

typedef enum lap_scaling {
    LAP_SCALE,               // sub_scale is 1 and offset is 0
    LAP_SCALE_OFFSET,        // sub_scale and sub_offset are 1
    LAP_SUB_SCALE,           // a signed 8-bit sub_scale for each 16 elements; offset is 0
    LAP_SUB_SCALE_OFFSET,    // an unsigned 6-bit sub_scale and sub_offset for each 32 elements
    LAP_SUB_SCALE_32,        // a signed 8-bit sub_scale for each 32 elements; offset is 0
    LAP_NIBBLE_SCALE_OFFSET, // an unsigned 4-bit sub_scale and sub_offset for each 16 elements
} lap_scaling;

static inline bool lap_scaling_has_offset(lap_scaling scaling) {
    return scaling == LAP_SCALE_OFFSET || scaling == LAP_SUB_SCALE_OFFSET ||
           scaling == LAP_NIBBLE_SCALE_OFFSET;
}

// The bytes that a back end keeps of a block's sub-scales and sub-offsets.
static inline size_t lap_factor_bytes(lap_scaling scaling) {
    switch (scaling) {
    case LAP_SUB_SCALE:
    case LAP_NIBBLE_SCALE_OFFSET: return 16;
    case LAP_SUB_SCALE_OFFSET: return 12;
    case LAP_SUB_SCALE_32: return 8;
    default: return 0;
    }
}

typedef struct lap_block_format {
    uint8_t bits; // of a code; 0 for a type that is not quantized
    uint8_t zero;
    bool levels; // codes index lap_iq4_levels
    lap_scaling scaling;
} lap_block_format;

extern const lap_block_format lap_block_formats[LAP_TYPE_COUNT];
extern const int8_t lap_iq4_levels[16];

typedef struct lap_block {
    uint16_t scale, offset; // f16
    int8_t sub_scale[LAP_BLOCK_MAX / 16], sub_offset[LAP_BLOCK_MAX / 16];
    uint8_t code[LAP_BLOCK_MAX];
} lap_block;

// Byte `index` of those, under any scaling but LAP_SUB_SCALE_OFFSET. A sub-offset lies above its sub-scale.
static inline uint8_t lap_factor_byte(const lap_block *block, lap_scaling scaling, size_t index) {
    if (scaling == LAP_NIBBLE_SCALE_OFFSET)
        return (uint8_t)(block->sub_scale[index] | block->sub_offset[index] << 4);
    return (uint8_t)block->sub_scale[scaling == LAP_SUB_SCALE_32 ? 2 * index : index];
}

// Fills as much of `block` as the type's blocks have elements. `source` needs no alignment.
void lap_block_unpack(lap_type type, const void *source, lap_block *block);

// The reverse, for Q4_1 and the types that lap_type_encode takes.
void lap_block_pack(lap_type type, const lap_block *block, void *target);

#endif
