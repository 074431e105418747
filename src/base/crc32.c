#include "base/crc32.h"

#include <string.h>

#define POLYNOMIAL UINT32_C(0xedb88320)

void lap_crc32_start(lap_crc32 *crc) {
    crc->value = 0;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 64; bit++) {
            remainder = remainder >> 1 ^ (remainder & 1 ? POLYNOMIAL : 0);
            if (bit % 8 == 7) crc->table[bit / 8][byte] = remainder;
        }
    }
}

// Eight bytes a step, whose look-ups do not wait for each other.
void lap_crc32_add(lap_crc32 *crc, const void *data, size_t size) {
    const uint8_t *next = data;
    uint32_t value = ~crc->value;
    for (uint64_t word; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        word ^= value;
        value = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) value ^= crc->table[7 - i][word >> 8 * i & 0xff];
    }
    for (; size; size--) value = value >> 8 ^ crc->table[0][(value ^ *next++) & 0xff];
    crc->value = ~value;
}
