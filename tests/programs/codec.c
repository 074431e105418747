// Converts a file of raw elements, 256 at a time, between a stored type and f32.
//
//     codec decode|encode TYPE OUTPUT < INPUT
#include <stdio.h>
#include <string.h>

#include "tensor/block.h"

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    lap_type type = 0;
    while (strcmp(argv[2], lap_types[type].name) != 0)
        if (++type == LAP_TYPE_COUNT) return 2;
    FILE *output = fopen(argv[3], "wb");
    if (!output) return 1;

    float values[LAP_BLOCK_MAX];
    _Alignas(float) uint8_t storage[sizeof values + 1];
    uint8_t *stored = storage + 1; // stored elements need no alignment
    const size_t bytes = lap_type_bytes(type, LAP_BLOCK_MAX);
    if (strcmp(argv[1], "decode") == 0)
        while (fread(stored, bytes, 1, stdin)) {
            lap_type_decode(type, stored, values, LAP_BLOCK_MAX);
            fwrite(values, sizeof values, 1, output);
        }
    else
        while (fread(values, sizeof values, 1, stdin)) {
            lap_type_encode(type, values, stored, LAP_BLOCK_MAX);
            fwrite(stored, bytes, 1, output);
        }
    return fclose(output) != 0;
}
