// The file of a saved state, as docs/state.md specifies it. Every later release must read version 1.
#ifndef LAP_FORMAT_STATE_H
#define LAP_FORMAT_STATE_H

#include "lapilli/state.h"
#include "os/file.h"
#include "tensor/type.h"

enum {
    LAP_STATE_VERSION = 1,
    LAP_STATE_LENGTH_AT = 12,
    LAP_STATE_TYPES = 3,
    LAP_STATE_MAX_TOKENS = 1 << 24,
    LAP_STATE_MAX_MESSAGES = 1 << 16,
    LAP_STATE_MAX_TEXT = 1 << 26, // bytes in all texts together
    LAP_STATE_MAX_RECORDS = 1 << 16,
};

// A type's number in the file is its place here.
extern const lap_type lap_state_types[LAP_STATE_TYPES];

// Fails if the count is above one of those limits.
lap_status lap_state_check_limit(uint64_t count, int most, const char *what, lap_error *error);

// Which files a model was opened from, whatever their names and places.
typedef struct lap_fingerprint {
    uint64_t bytes, samples;
} lap_fingerprint;

// Reads at most 16 MiB of each file.
lap_fingerprint lap_fingerprint_of(const lap_file *files, size_t count);

static inline bool lap_fingerprint_equal(lap_fingerprint a, lap_fingerprint b) {
    return a.bytes == b.bytes && a.samples == b.samples;
}

typedef enum lap_record_kind { LAP_RECORD_ROWS = 1, LAP_RECORD_SNAPSHOT = 2 } lap_record_kind;

// A tensor [rows, heads, size]. It is either a KV cache's rows from `position` on, or a recurrent state that
// has seen `position` tokens.
typedef struct lap_state_record {
    lap_record_kind kind;
    lap_type type; // f32, f16 or the 8-bit cache's
    uint32_t slot, position, rows, heads, size;
    const uint8_t *data; // not aligned; unused in writing
} lap_state_record;

static inline size_t lap_record_row_bytes(const lap_state_record *record) {
    return lap_type_bytes(record->type, (size_t)record->heads * record->size);
}

typedef struct lap_state_file {
    lap_fingerprint model;
    uint64_t settings; // a hash of all else that the records depend on
    const char *model_name;
    lap_saved_state_info contents;
    const lap_state_record *records;
    size_t record_count;
} lap_state_file;

// The messages that may count as dropped: all but a leading system message.
size_t lap_state_droppable(const lap_saved_state_info *contents);

// The records point into `data`, and the rest into the arena. Those of unknown kinds and types are left out.
lap_status lap_state_file_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_state_file *file,
                                lap_error *error);

#endif
