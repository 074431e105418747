// Writes a context's tokens and state to a file.
#include <stdlib.h>

#include "base/arith.h"
#include "base/options.h"
#include "format/state_writer.h"
#include "llm/context.h"

typedef struct saving {
    const lap_context *context;
    LAP_LIST(lap_state_record) records;
    size_t earlier;      // snapshots before the saved position
    const char *rewound; // the snapshot at it, if the device's state has gone past it
    lap_state_writer *writer;
    void *buffer;
} saving;

static lap_status list_parts(saving *s, int32_t position, bool with_caches, lap_error *error) {
    const lap_state_parts *parts = &s->context->parts;
    for (size_t i = 0; i < parts->list.count; i++)
        if ((with_caches || !lap_part_is_cache(&parts->list.items[i])) &&
            !LAP_PUSH(&s->records, lap_state_record_of(&parts->list.items[i], position)))
            return LAP_NO_MEMORY(error);
    return LAP_OK;
}

// The state that the next run would start from, and then the snapshots before that.
static lap_status list_records(saving *s, lap_error *error) {
    const lap_context *context = s->context;
    const int32_t position = context->parts.is_portable ? (int32_t)lap_context_reusable(context) : 0;
    if (!position) return LAP_OK;
    LAP_TRY(list_parts(s, position, true, error));
    const lap_snapshots *snapshots = &context->snapshots;
    for (; s->earlier < snapshots->count && snapshots->items[s->earlier].position < position; s->earlier++)
        LAP_TRY(list_parts(s, snapshots->items[s->earlier].position, false, error));
    if (!context->rewinds && context->seen != position) s->rewound = snapshots->items[s->earlier].data;
    return LAP_OK;
}

static lap_status write_part(saving *s, const lap_state_part *part, const lap_state_record *record,
                             lap_error *error) {
    const size_t row_bytes = lap_record_row_bytes(record), step = lap_state_rows_at_once(part);
    free(s->buffer);
    if (!(s->buffer = calloc(LAP_MIN(step, record->rows), row_bytes))) return LAP_NO_MEMORY(error);
    for (size_t first = 0, count; first < record->rows; first += count) {
        count = LAP_MIN(step, record->rows - first);
        LAP_TRY(lap_state_copy_rows(part, first, count, s->buffer, LAP_TO_HOST, error));
        LAP_TRY(lap_state_writer_add(s->writer, s->buffer, count * row_bytes, error));
    }
    return LAP_OK;
}

static lap_status write_data(saving *s, lap_error *error) {
    const lap_context *context = s->context;
    for (size_t i = 0; s->records.count && i < context->parts.list.count; i++) {
        const lap_state_part *part = &context->parts.list.items[i];
        if (s->rewound && !lap_part_is_cache(part)) {
            LAP_TRY(lap_state_writer_add(s->writer, s->rewound, part->storage.bytes, error));
            s->rewound += part->storage.bytes;
        } else {
            LAP_TRY(write_part(s, part, &s->records.items[i], error));
        }
    }
    for (size_t i = 0; i < s->earlier; i++)
        LAP_TRY(lap_state_writer_add(s->writer, context->snapshots.items[i].data, context->snapshots.bytes,
                                     error));
    return lap_state_writer_commit(s->writer, error);
}

static lap_status check_messages(const lap_saved_state_info *contents, lap_error *error) {
    for (size_t i = 0; i < contents->message_count; i++)
        if (!contents->messages || !contents->messages[i].role ||
            (!contents->messages[i].content && contents->messages[i].length))
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "message %zu lacks its role or its content", i);
    if (contents->dropped_messages <= lap_state_droppable(contents)) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%zu messages are dropped, of only %zu",
                    contents->dropped_messages, lap_state_droppable(contents));
}

lap_status lap_context_save(lap_context *context, const char *path, const lap_save_options *options,
                            lap_error *error) {
    if (!path) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the path is NULL");
    lap_save_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    const lap_session *session = &context->session;
    const lap_saved_state_info contents = {context->tokens,   (size_t)session->info.position, own.messages,
                                           own.message_count, own.dropped_messages,           own.variables};
    LAP_TRY(check_messages(&contents, error));
    LAP_TRY(lap_session_check_files(session, error));
    if (!context->fingerprint.bytes)
        context->fingerprint = lap_fingerprint_of(session->source.files, session->source.file_count);
    saving s = {.context = context};
    lap_status status = list_records(&s, error);
    const lap_state_file file = {
        context->fingerprint, context->settings_hash, context->model->base.info.name, contents,
        s.records.items,      s.records.count};
    if (status == LAP_OK) status = lap_state_writer_open(path, &file, &s.writer, error);
    if (status == LAP_OK) status = write_data(&s, error);
    lap_state_writer_close(s.writer);
    free(s.records.items);
    free(s.buffer);
    return status;
}
