#include "format/state_writer.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/crc32.h"
#include "base/list.h"
#include "os/output.h"
#include "os/overwrite.h"

struct lap_state_writer {
    lap_output output;
    lap_crc32 crc;
};

// All that comes before the records' data.
typedef struct header {
    lap_bytes bytes;
    uint64_t text_bytes, data_bytes;
    bool failed;
} header;

static void put(header *h, uint64_t number, size_t width) {
    h->failed |= !lap_bytes_append(&h->bytes, &number, width);
}

// A length of 0 is up to the NUL, as in a lap_message.
static void put_text(header *h, const char *text, size_t length) {
    if (!length && text) length = strlen(text);
    put(h, length, 4);
    h->text_bytes += length;
    if (length && h->text_bytes <= LAP_STATE_MAX_TEXT)
        h->failed |= !lap_bytes_append(&h->bytes, text, length);
}

static void put_record(header *h, const lap_state_record *record) {
    uint32_t type = 0;
    while (type < LAP_STATE_TYPES && lap_state_types[type] != record->type) type++;
    const uint32_t fields[] = {record->kind, type,          record->slot, record->position,
                               record->rows, record->heads, record->size};
    const uint64_t bytes = (uint64_t)record->rows * lap_record_row_bytes(record);
    for (size_t i = 0; i < LAP_COUNT(fields); i++) put(h, fields[i], 4);
    put(h, bytes, 8);
    h->data_bytes += bytes;
}

static lap_status make_header(header *h, const lap_state_file *file, lap_error *error) {
    const lap_saved_state_info *contents = &file->contents;
    LAP_TRY(lap_state_check_limit(contents->message_count, LAP_STATE_MAX_MESSAGES, "messages", error));
    LAP_TRY(lap_state_check_limit(file->record_count, LAP_STATE_MAX_RECORDS, "records", error));
    h->failed = !lap_bytes_append(&h->bytes, LAP_STATE_MAGIC, strlen(LAP_STATE_MAGIC));
    put(h, LAP_STATE_VERSION, 4);
    put(h, 0, 8); // the length
    put(h, file->model.bytes, 8);
    put(h, file->model.samples, 8);
    put(h, file->settings, 8);
    put_text(h, file->model_name, 0);
    put(h, contents->token_count, 4);
    for (size_t i = 0; i < contents->token_count; i++) put(h, (uint32_t)contents->tokens[i], 4);
    put_text(h, contents->variables, 0);
    put(h, contents->message_count, 4);
    for (size_t i = 0; i < contents->message_count; i++) {
        put_text(h, contents->messages[i].role, 0);
        put_text(h, contents->messages[i].content, contents->messages[i].length);
    }
    put(h, contents->dropped_messages, 4);
    put(h, file->record_count, 4);
    for (size_t i = 0; i < file->record_count; i++) put_record(h, &file->records[i]);
    LAP_TRY(lap_state_check_limit(h->text_bytes, LAP_STATE_MAX_TEXT, "bytes of text", error));
    return h->failed ? LAP_NO_MEMORY(error) : LAP_OK;
}

static lap_status start(lap_state_writer *writer, const char *path, header *h, lap_error *error) {
    const uint64_t length = h->bytes.count + h->data_bytes + sizeof writer->crc.value;
    memcpy(h->bytes.items + LAP_STATE_LENGTH_AT, &length, sizeof length);
    LAP_TRY(lap_overwrite_check(path, LAP_CONTENT_STATE, NULL, 0, error));
    LAP_TRY(lap_output_open_private(&writer->output, path, length, error));
    return lap_state_writer_add(writer, h->bytes.items, h->bytes.count, error);
}

lap_status lap_state_writer_open(const char *path, const lap_state_file *file, lap_state_writer **writer,
                                 lap_error *error) {
    if (!(*writer = calloc(1, sizeof **writer))) return LAP_NO_MEMORY(error);
    (*writer)->output.descriptor = -1;
    lap_crc32_start(&(*writer)->crc);
    header h = {0};
    lap_status status = make_header(&h, file, error);
    if (status == LAP_OK) status = start(*writer, path, &h, error);
    free(h.bytes.items);
    return status;
}

lap_status lap_state_writer_add(lap_state_writer *writer, const void *data, size_t size, lap_error *error) {
    lap_crc32_add(&writer->crc, data, size);
    return lap_output_write(&writer->output, data, size, error);
}

lap_status lap_state_writer_commit(lap_state_writer *writer, lap_error *error) {
    LAP_TRY(lap_output_write(&writer->output, &writer->crc.value, sizeof writer->crc.value, error));
    return lap_output_commit(&writer->output, error);
}

void lap_state_writer_close(lap_state_writer *writer) {
    if (writer) lap_output_close(&writer->output);
    free(writer);
}
