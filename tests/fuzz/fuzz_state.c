#include <stdlib.h>
#include <string.h>

#include "base/crc32.h"
#include "format/state.h"
#include "fuzz.h"

enum { SMALLEST = 24 };

static void parse(const uint8_t *data, size_t size) {
    lap_arena arena = {0};
    lap_state_file file;
    if (lap_state_file_parse(&arena, data, size, &file, &(lap_error){0}) == LAP_OK)
        for (const lap_state_record *r = file.records; r < file.records + file.record_count; r++)
            if (r->position > file.contents.token_count || r->data < data ||
                r->rows * lap_record_row_bytes(r) > (size_t)(data + size - r->data))
                abort();
    lap_arena_free(&arena);
}

// Few mutations would get past the length and the checksum, so each is also tried with those put right.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse(data, size);
    uint8_t *sealed = size >= SMALLEST ? malloc(size) : NULL;
    if (!sealed) return 0;
    memcpy(sealed, data, size);
    memcpy(sealed + LAP_STATE_LENGTH_AT, &(uint64_t){size}, sizeof(uint64_t));
    lap_crc32 crc;
    lap_crc32_start(&crc);
    lap_crc32_add(&crc, sealed, size - sizeof crc.value);
    memcpy(sealed + size - sizeof crc.value, &crc.value, sizeof crc.value);
    parse(sealed, size);
    free(sealed);
    return 0;
}
