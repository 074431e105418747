// The CRC-32 of zlib and PNG, for formats that other programs should be able to check.
#ifndef LAP_BASE_CRC32_H
#define LAP_BASE_CRC32_H

#include <stddef.h>
#include <stdint.h>

typedef struct lap_crc32 {
    uint32_t value;         // of the bytes so far; 0 starts anew
    uint32_t table[8][256]; // [n][b] is the remainder of the byte b and n zeros
} lap_crc32;

void lap_crc32_start(lap_crc32 *crc);
void lap_crc32_add(lap_crc32 *crc, const void *data, size_t size);

#endif
