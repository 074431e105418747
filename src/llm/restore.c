// Opens a saved state, and gives a context its tokens and as much of its cache as suits.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "format/state.h"
#include "llm/context.h"
#include "tensor/cache.h"

struct lap_saved_state {
    const lap_language_model *model;
    lap_file mapped;
    lap_state_file file;
    lap_arena arena;
};

static lap_status check_model(const lap_saved_state *state, lap_error *error) {
    const lap_model_info *model = &state->model->base.info;
    const lap_graph_source *source = &state->model->source;
    const lap_saved_state_info *contents = &state->file.contents;
    if (!lap_fingerprint_equal(state->file.model, lap_fingerprint_of(source->files, source->file_count)))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "the state was saved from another model, %.200s, whose weights differ from those of "
                        "this %.200s; use that model, or another file",
                        state->file.model_name, model->name);
    for (size_t i = 0; i < contents->token_count; i++)
        if (contents->tokens[i] < 0 || contents->tokens[i] >= model->vocabulary)
            return LAP_FAIL(error, LAP_ERROR_FORMAT,
                            "the saved state is damaged: it has token id %d, and the vocabulary has %d",
                            contents->tokens[i], model->vocabulary);
    return LAP_OK;
}

static lap_status load(lap_saved_state *state, const char *path, lap_error *error) {
    // Mapping would refuse an empty file as a failed download.
    struct stat about;
    if (stat(path, &about) != 0 || about.st_size || !S_ISREG(about.st_mode))
        LAP_TRY(lap_file_map(path, &state->mapped, error));
    lap_status status =
        lap_state_file_parse(&state->arena, state->mapped.data, state->mapped.size, &state->file, error);
    if (status == LAP_OK) status = check_model(state, error);
    if (status != LAP_OK) lap_error_prefix(error, "%s", path);
    lap_files_release(&state->mapped, 1); // a context's weights may be loaded next
    return status;
}

lap_status lap_saved_state_open(const lap_model *model, const char *path, lap_saved_state **state,
                                lap_error *error) {
    *state = NULL;
    if (!path) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the path is NULL");
    LAP_TRY(lap_model_check_files(model, error));
    lap_saved_state *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    made->model = (const lap_language_model *)model;
    const lap_status status = load(made, path, error);
    if (status == LAP_OK)
        *state = made;
    else
        lap_saved_state_close(made);
    return status;
}

void lap_saved_state_close(lap_saved_state *state) {
    if (!state) return;
    lap_file_unmap(&state->mapped);
    lap_arena_free(&state->arena);
    free(state);
}

const lap_saved_state_info *lap_saved_state_describe(const lap_saved_state *state) {
    return &state->file.contents;
}

// The record that gives a part what it holds after `position` tokens, or NULL. It may have more rows.
static const lap_state_record *find_record(const lap_state_file *file, const lap_state_part *part,
                                           int32_t position) {
    const lap_state_record wanted = lap_state_record_of(part, position);
    for (const lap_state_record *r = file->records; r < file->records + file->record_count; r++)
        if (r->slot == wanted.slot && r->kind == wanted.kind && r->position == wanted.position &&
            r->rows >= wanted.rows && r->heads == wanted.heads && r->size == wanted.size)
            return r;
    return NULL;
}

static bool has_all(const lap_state_parts *parts, const lap_state_file *file, int32_t position) {
    for (size_t i = 0; i < parts->list.count; i++)
        if (!find_record(file, &parts->list.items[i], position)) return false;
    return true;
}

// The position of the file's latest snapshot up to `position`, or else 0.
static int32_t nearest_snapshot(const lap_state_file *file, int32_t position) {
    int32_t nearest = 0;
    for (const lap_state_record *r = file->records; r < file->records + file->record_count; r++)
        if (r->kind == LAP_RECORD_SNAPSHOT && (int32_t)r->position <= position)
            nearest = LAP_MAX(nearest, (int32_t)r->position);
    return nearest;
}

// How many of the first `count` tokens the file has the whole state for.
static int32_t count_cached(const lap_context *context, const lap_state_file *file, int32_t count) {
    if (!context->parts.is_portable || file->settings != context->settings_hash) return 0;
    for (size_t i = 0; i < file->record_count; i++)
        if (file->records[i].kind == LAP_RECORD_ROWS)
            count = LAP_MIN(count, (int32_t)(file->records[i].position + file->records[i].rows));
    if (!context->rewinds) count = nearest_snapshot(file, count);
    return has_all(&context->parts, file, count) ? count : 0;
}

// Gives `count` rows of a record in another type.
static void convert(const lap_state_record *record, size_t first, size_t count, lap_type type, char *target) {
    const size_t elements = (size_t)record->heads * record->size;
    const uint8_t *source = record->data + first * lap_record_row_bytes(record);
    if (type == record->type) {
        memcpy(target, source, lap_type_bytes(type, count * elements));
        return;
    }
    for (size_t done = 0, step; done < count * elements; done += step) {
        float aligned[LAP_SPAN], numbers[LAP_SPAN];
        step = LAP_MIN(count * elements - done, (size_t)LAP_SPAN);
        memcpy(aligned, source + lap_type_bytes(record->type, done), lap_type_bytes(record->type, step));
        lap_type_decode(record->type, aligned, numbers, step);
        lap_cache_store(type, numbers, target + lap_type_bytes(type, done), step);
    }
}

static lap_status fill_part(const lap_state_part *part, const lap_state_file *file, int32_t position,
                            lap_error *error) {
    const lap_state_record *record = find_record(file, part, position),
                           own = lap_state_record_of(part, position);
    const size_t step = LAP_MIN(lap_state_rows_at_once(part), own.rows);
    char *buffer = calloc(step, lap_record_row_bytes(&own));
    lap_status status = buffer ? LAP_OK : LAP_NO_MEMORY(error);
    for (size_t first = 0, count; status == LAP_OK && first < own.rows; first += count) {
        count = LAP_MIN(step, own.rows - first);
        convert(record, first, count, own.type, buffer);
        status = lap_state_copy_rows(part, first, count, buffer, LAP_TO_DEVICE, error);
    }
    free(buffer);
    return status;
}

// Keeps the latest of the file's snapshots before `end`.
static void keep_snapshots(lap_context *context, const lap_state_file *file, int32_t end) {
    const lap_state_parts *parts = &context->parts;
    int32_t positions[LAP_MAX_SNAPSHOTS];
    size_t count = 0;
    while (count < context->snapshots.capacity && (end = nearest_snapshot(file, end - 1)))
        positions[count++] = end;
    while (count--) {
        const int32_t position = positions[count];
        char *data = has_all(parts, file, position) ? lap_snapshots_add(&context->snapshots, position) : NULL;
        for (size_t i = 0; data && i < parts->list.count; i++) {
            const lap_state_part *part = &parts->list.items[i];
            if (lap_part_is_cache(part)) continue;
            convert(find_record(file, part, position), 0, 1, part->type, data);
            data += part->storage.bytes;
        }
    }
}

typedef struct restoring {
    const lap_saved_state *state;
    int32_t count, cached;
} restoring;

// A lap_session_task. Until it succeeds, the context counts none of its state as right.
static lap_status fill_state(lap_session *session, void *user, lap_error *error) {
    lap_context *context = (lap_context *)session;
    restoring *r = user;
    context->seen = -1;
    context->cached = 0;
    lap_snapshots_drop_after(&context->snapshots, 0);
    lap_context_pin(context, 0);
    r->cached = count_cached(context, &r->state->file, r->count);
    for (size_t i = 0; r->cached && i < context->parts.list.count; i++) {
        LAP_TRY(fill_part(&context->parts.list.items[i], &r->state->file, r->cached, error));
        lap_files_release(&r->state->mapped, 1);
    }
    keep_snapshots(context, &r->state->file, r->cached);
    return lap_files_check(&r->state->mapped, 1, error);
}

lap_status lap_context_restore(lap_context *context, const lap_saved_state *state, size_t count,
                               lap_error *error) {
    const lap_saved_state_info *contents = &state->file.contents;
    lap_session *session = &context->session;
    if (state->model != context->model)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "the state was opened for another model than the context's");
    if (count > contents->token_count)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the state has %zu tokens, not %zu", contents->token_count,
                        count);
    if (count > (size_t)session->info.length)
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the context holds %d tokens, not %zu; restore fewer, or choose a longer context",
                        session->info.length, count);
    LAP_TRY(lap_files_check(&state->mapped, 1, error));
    restoring r = {state, (int32_t)count, 0};
    LAP_TRY(lap_session_call(session, fill_state, &r, error));
    memcpy(context->tokens, contents->tokens, count * sizeof *context->tokens);
    session->info.position = r.count;
    context->fingerprint = state->file.model;
    if (r.cached)
        context->seen = context->cached = r.cached;
    else if (count)
        lap_policy_note(&session->policy,
                        "the saved state has no cache that suits this context, so its tokens "
                        "are computed again");
    return LAP_OK;
}
