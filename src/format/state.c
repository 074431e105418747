#include "format/state.h"

#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "base/crc32.h"
#include "base/cursor.h"
#include "os/overwrite.h"

enum { MAGIC_BYTES = sizeof LAP_STATE_MAGIC - 1 };
enum { SAMPLES = 4096, SAMPLE_BYTES = 4096, SAMPLES_AT_ONCE = 256 };

const lap_type lap_state_types[LAP_STATE_TYPES] = {LAP_F32, LAP_F16, LAP_Q8_CACHE};

// A sum, so that the order of the files does not count.
lap_fingerprint lap_fingerprint_of(const lap_file *files, size_t count) {
    lap_fingerprint print = {0};
    lap_crc32 crc;
    lap_crc32_start(&crc);
    for (const lap_file *file = files; file < files + count; file++) {
        crc.value = 0;
        const bool is_whole = file->size <= (size_t)SAMPLES * SAMPLE_BYTES;
        if (is_whole) lap_crc32_add(&crc, file->data, file->size);
        for (uint64_t i = 0; !is_whole && i < SAMPLES; i++) {
            lap_crc32_add(&crc, file->data + i * (file->size - SAMPLE_BYTES) / (SAMPLES - 1), SAMPLE_BYTES);
            // Reading a page also maps those around it.
            if ((i + 1) % SAMPLES_AT_ONCE == 0) lap_files_release(file, 1);
        }
        print.bytes += file->size;
        print.samples += crc.value;
    }
    return print;
}

lap_status lap_state_check_limit(uint64_t count, int most, const char *what, lap_error *error) {
    if (count <= (uint64_t)most) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "a saved state holds at most %d %s, not %" PRIu64, most,
                    what, count);
}

size_t lap_state_droppable(const lap_saved_state_info *contents) {
    return contents->message_count -
           (contents->message_count && strcmp(contents->messages[0].role, "system") == 0);
}

typedef struct reader {
    lap_cursor cursor;
    lap_arena *arena;
    uint64_t text_bytes;
    lap_error *error;
} reader;

static lap_status damaged(const char *how, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_FORMAT,
                    "the saved state is damaged: %s; restore it from a copy, or delete it to start anew",
                    how);
}

static lap_status malformed(const reader *r) {
    return damaged("its parts do not fit together", r->error);
}

// Of a list whose items take at least four bytes each.
static lap_status read_count(reader *r, int most, const char *what, size_t *count) {
    *count = lap_take_u32(&r->cursor);
    LAP_TRY(lap_state_check_limit(*count, most, what, r->error));
    return *count <= lap_cursor_left(&r->cursor) / 4 ? LAP_OK : malformed(r);
}

// Without `length`, the text may hold no NUL.
static lap_status read_text(reader *r, const char **text, size_t *length) {
    const uint32_t size = lap_take_u32(&r->cursor);
    const char *bytes = (const char *)lap_take(&r->cursor, size);
    if (!bytes || (!length && memchr(bytes, 0, size))) return malformed(r);
    LAP_TRY(lap_state_check_limit(r->text_bytes += size, LAP_STATE_MAX_TEXT, "bytes of text", r->error));
    if (length) *length = size;
    *text = lap_arena_text(r->arena, bytes, size);
    return *text ? LAP_OK : LAP_NO_MEMORY(r->error);
}

static lap_status read_contents(reader *r, lap_saved_state_info *contents) {
    LAP_TRY(read_count(r, LAP_STATE_MAX_TOKENS, "tokens", &contents->token_count));
    int32_t *tokens = LAP_NEW(r->arena, int32_t, contents->token_count + 1);
    if (!(contents->tokens = tokens)) return LAP_NO_MEMORY(r->error);
    for (size_t i = 0; i < contents->token_count; i++) tokens[i] = (int32_t)lap_take_signed(&r->cursor, 4);

    LAP_TRY(read_text(r, &contents->variables, NULL));
    if (!contents->variables[0]) contents->variables = NULL;
    LAP_TRY(read_count(r, LAP_STATE_MAX_MESSAGES, "messages", &contents->message_count));
    lap_message *messages = LAP_NEW(r->arena, lap_message, contents->message_count + 1);
    if (!(contents->messages = messages)) return LAP_NO_MEMORY(r->error);
    for (size_t i = 0; i < contents->message_count; i++) {
        LAP_TRY(read_text(r, &messages[i].role, NULL));
        LAP_TRY(read_text(r, &messages[i].content, &messages[i].length));
    }
    contents->dropped_messages = lap_take_u32(&r->cursor);
    return contents->dropped_messages <= lap_state_droppable(contents) ? LAP_OK : malformed(r);
}

static bool has_bytes(const lap_state_record *record, uint64_t bytes) {
    const lap_type_info *type = &lap_types[record->type];
    uint64_t row, all;
    return record->size % type->block_elements == 0 &&
           LAP_MUL((uint64_t)record->heads * (record->size / type->block_elements), type->block_bytes,
                   &row) &&
           LAP_MUL(row, record->rows, &all) && all == bytes && bytes;
}

static lap_status read_records(reader *r, lap_state_file *file) {
    enum { ENTRY_BYTES = 7 * 4 + 8 };
    size_t count;
    LAP_TRY(read_count(r, LAP_STATE_MAX_RECORDS, "records", &count));
    lap_cursor table = r->cursor;
    lap_state_record *records = LAP_NEW(r->arena, lap_state_record, count + 1);
    if (!(file->records = records)) return LAP_NO_MEMORY(r->error);
    if (!lap_take(&r->cursor, count * ENTRY_BYTES)) return malformed(r);
    while (count--) {
        const uint32_t kind = lap_take_u32(&table), type = lap_take_u32(&table);
        lap_state_record *record = &records[file->record_count];
        uint32_t *const fields[] = {&record->slot, &record->position, &record->rows, &record->heads,
                                    &record->size};
        for (size_t i = 0; i < LAP_COUNT(fields); i++) *fields[i] = lap_take_u32(&table);
        const uint64_t bytes = lap_take_u64(&table);
        if (!(record->data = lap_take(&r->cursor, bytes))) return malformed(r);
        if ((kind != LAP_RECORD_ROWS && kind != LAP_RECORD_SNAPSHOT) || type >= LAP_STATE_TYPES) continue;
        record->kind = (lap_record_kind)kind;
        record->type = lap_state_types[type];
        const uint64_t end = (uint64_t)record->position + (kind == LAP_RECORD_ROWS ? record->rows : 0);
        if (!has_bytes(record, bytes) || end > file->contents.token_count) return malformed(r);
        file->record_count++;
    }
    return lap_cursor_left(&r->cursor) ? malformed(r) : LAP_OK;
}

// Leaves the cursor over what lies between the length and the checksum.
static lap_status check_frame(lap_cursor *cursor, lap_error *error) {
    if (!cursor->size || memcmp(cursor->data, LAP_STATE_MAGIC, LAP_MIN(cursor->size, MAGIC_BYTES)) != 0)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "it is no saved state; choose another file");
    lap_take(cursor, MAGIC_BYTES);
    const uint32_t version = lap_take_u32(cursor);
    const uint64_t length = lap_take_u64(cursor);
    if (lap_cursor_left(cursor) < 4 || length > cursor->size) return damaged("it is cut short", error);
    if (length < cursor->size) return damaged("it goes on past its end", error);
    lap_cursor end = lap_cursor_at(cursor->data, cursor->size, cursor->size - 4);
    cursor->size = end.at;
    lap_crc32 crc;
    lap_crc32_start(&crc);
    lap_crc32_add(&crc, cursor->data, cursor->size);
    if (crc.value != lap_take_u32(&end)) return damaged("its checksum is wrong", error);
    if (version == LAP_STATE_VERSION) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "the saved state has version %" PRIu32 ", and this release reads %d; upgrade Lapilli",
                    version, LAP_STATE_VERSION);
}

lap_status lap_state_file_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_state_file *file,
                                lap_error *error) {
    *file = (lap_state_file){0};
    reader r = {lap_cursor_at(data, size, 0), arena, .error = error};
    LAP_TRY(check_frame(&r.cursor, error));
    file->model.bytes = lap_take_u64(&r.cursor);
    file->model.samples = lap_take_u64(&r.cursor);
    file->settings = lap_take_u64(&r.cursor);
    LAP_TRY(read_text(&r, &file->model_name, NULL));
    LAP_TRY(read_contents(&r, &file->contents));
    return read_records(&r, file);
}
