#include "check/codes.h"

#include <math.h>
#include <string.h>

static int32_t zero_byte(const lap_storage *storage) {
    return storage->quant.zero_point - storage->quant.low;
}

static uint8_t sign_of(const lap_storage *storage) {
    return storage->codes == LAP_SIGNED_CODES ? 0x80 : 0;
}

// A guard, which is NaN, becomes the highest code.
static uint8_t byte_of(const lap_storage *storage, float number) {
    float byte = rintf(number / storage->quant.scale) + (float)zero_byte(storage);
    return (uint8_t)fmaxf(fminf(byte, UINT8_MAX), 0) ^ sign_of(storage);
}

static float number_of(const lap_storage *storage, uint8_t byte) {
    return (float)((byte ^ sign_of(storage)) - zero_byte(storage)) * storage->quant.scale;
}

void lap_decode_in_place(const lap_storage *storage, void *contents) {
    for (size_t i = storage->bytes / sizeof(float); i-- > 0;)
        ((float *)contents)[i] = number_of(storage, ((uint8_t *)contents)[i]);
}

static bool is_held_as_codes(const lap_isolated_group *isolated, const lap_storage *storage) {
    return storage->codes && isolated->offsets[storage->id] < isolated->device_bytes;
}

void lap_isolated_encode(const lap_isolated_group *isolated, char *buffer) {
    memcpy(buffer, isolated->before, isolated->device_bytes);
    for (const lap_storage *s = isolated->storages; s < isolated->storages + isolated->storage_count; s++) {
        if (!is_held_as_codes(isolated, s)) continue;
        const float *numbers = lap_isolated_at(isolated, isolated->before, s);
        uint8_t *bytes = lap_isolated_at(isolated, buffer, s);
        for (size_t i = 0; i < s->bytes / sizeof(float); i++) bytes[i] = byte_of(s, numbers[i]);
    }
}

size_t lap_isolated_decode(const lap_isolated_group *isolated, char *buffer) {
    size_t changed = 0;
    for (const lap_storage *s = isolated->storages; s < isolated->storages + isolated->storage_count; s++) {
        if (!is_held_as_codes(isolated, s)) continue;
        const uint8_t *before = lap_isolated_at(isolated, isolated->before, s),
                      *expected = lap_isolated_at(isolated, isolated->expected, s);
        uint8_t *bytes = lap_isolated_at(isolated, buffer, s);
        size_t count = s->bytes / sizeof(float);
        for (size_t at = count; at < s->bytes; at++) changed += bytes[at] != before[at];
        for (size_t i = count; i-- > 0;) {
            size_t at = i * sizeof(float);
            float number = number_of(s, bytes[i]);
            bool is_left = bytes[i] == byte_of(s, ((const float *)before)[i]) &&
                           memcmp(before + at, expected + at, sizeof number) == 0;
            memcpy(bytes + at, is_left ? before + at : (const uint8_t *)&number, sizeof number);
        }
    }
    return (changed + sizeof(float) - 1) / sizeof(float);
}
