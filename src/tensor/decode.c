#include "tensor/block.h"
#include "tensor/cache.h"
#include "tensor/element.h"
#include "tensor/half.h"

enum { GROUP = 16 }; // elements that share a sub-scale

// Both products fit a float's 24 bits, so only the sum rounds, and a fused multiply-add gives the same bits.
static void decode_block(lap_type type, const uint8_t *source, float *restrict target) {
    const lap_block_format format = lap_block_formats[type];
    const size_t elements = lap_types[type].block_elements;
    lap_block block;
    lap_block_unpack(type, source, &block);
    const float scale = lap_f16_to_float(block.scale);
    // Adding -0 changes nothing, whereas adding 0 would turn a weight of -0 into 0.
    const bool has_offset = lap_scaling_has_offset(format.scaling);
    const float offset = has_offset ? lap_f16_to_float(block.offset) : -0.0F;
    for (size_t group = 0; group < elements / GROUP; group++, target += GROUP) {
        const uint8_t *code = block.code + group * GROUP;
        const float step = scale * (float)block.sub_scale[group];
        const float base = offset * (float)block.sub_offset[group];
        if (format.levels)
            for (size_t i = 0; i < GROUP; i++) target[i] = step * (float)lap_iq4_levels[code[i]];
        else
            for (size_t i = 0; i < GROUP; i++) target[i] = step * (float)(code[i] - format.zero) + base;
    }
}

static uint16_t half_at(const uint8_t *bytes, size_t index) {
    uint16_t value;
    memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

void lap_type_decode(lap_type type, const void *source, float *target, size_t elements) {
    const uint8_t *bytes = source;
    const lap_type_info *info = &lap_types[type];
    switch (type) {
    case LAP_F32: memcpy(target, source, elements * sizeof *target); break;
    case LAP_F16:
        for (size_t i = 0; i < elements; i++) target[i] = lap_f16_to_float(half_at(bytes, i));
        break;
    case LAP_BF16:
        for (size_t i = 0; i < elements; i++) target[i] = lap_bf16_to_float(half_at(bytes, i));
        break;
    case LAP_F64:
        for (size_t i = 0; i < elements; i++) target[i] = (float)lap_element_load(type, bytes, (int64_t)i).f;
        break;
    case LAP_I32:
    case LAP_I64:
        for (size_t i = 0; i < elements; i++) target[i] = (float)lap_element_load(type, bytes, (int64_t)i).i;
        break;
    case LAP_Q8_CACHE: lap_cache_decode(source, target, elements); break;
    default:
        for (size_t i = 0; i < elements; i += info->block_elements, bytes += info->block_bytes)
            decode_block(type, bytes, target + i);
    }
}
