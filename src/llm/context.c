#include "llm/context.h"

#include <string.h>

#include "base/arith.h"
#include "llm/sampling/candidates.h"
#include "session/plan.h"

enum { MIN_KV_LENGTH = 256 };
#define BATCH_LOGITS_BYTES (32 * LAP_MIB)

size_t lap_context_batch_rows(const lap_context *context) {
    return LAP_MAX(BATCH_LOGITS_BYTES / sizeof(float) / context->vocabulary, 1);
}

// Attention's kernels size their work from this shape. Rounding it up lets one program serve many positions.
static int32_t kv_length_for(const lap_context *context, size_t end) {
    size_t length = lap_power_of_two(LAP_MAX(end, (size_t)MIN_KV_LENGTH));
    return (int32_t)LAP_MIN(length, (size_t)context->length);
}

lap_status lap_context_compile_decode(lap_context *context, lap_error *error) {
    lap_batch_request decode = {
        .batch = {.tokens = 1, .kv_length = kv_length_for(context, 1), .rows = 1, .greedy = true}};
    return lap_session_compile(&context->session, &decode, error);
}

lap_status lap_context_create(const lap_model *model, const lap_context_options *options,
                              lap_context **context, lap_error *error) {
    *context = NULL;
    lap_session *session;
    LAP_TRY(lap_model_check_files(model, error));
    LAP_TRY(lap_session_open(&((const lap_language_model *)model)->source, options, &session, error));
    *context = (lap_context *)session;
    return LAP_OK;
}

lap_status lap_plan_create(const lap_model *model, const lap_context_options *options, lap_plan **plan,
                           lap_error *error) {
    *plan = NULL;
    LAP_TRY(lap_model_check_files(model, error));
    return lap_plan_source(&((const lap_language_model *)model)->source, options, plan, error);
}

void lap_context_free(lap_context *context) {
    if (context) lap_session_free(&context->session);
}

const lap_context_info *lap_context_describe(const lap_context *context) {
    return &context->session.info;
}

void lap_context_cancel(lap_context *context, bool cancelled) {
    context->session.policy.cancelled = cancelled;
}

void lap_context_trim(lap_context *context) {
    lap_session_trim(&context->session);
}

lap_status lap_context_check(const lap_context *context, int32_t held, const int32_t *tokens, size_t count,
                             lap_error *error) {
    int32_t length = context->session.info.length;
    if (count > (size_t)(length - held) && held == 0)
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the prompt has %zu tokens and the context holds %d; shorten the prompt or choose a "
                        "longer context",
                        count, length);
    if (count > (size_t)(length - held))
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the context has room for %d more of its %d tokens, not for %zu; rewind it or choose "
                        "a longer context",
                        length - held, length, count);
    if (count && !tokens) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the tokens are NULL");
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= context->vocabulary)
            return LAP_FAIL(
                error, LAP_ERROR_ARGUMENT,
                "token id %d is outside the model's vocabulary of %zu; use the model's own tokenizer",
                tokens[i], context->vocabulary);
    return LAP_OK;
}

// The largest batch that goes on from `position`, when results are wanted from `first_row` up to `end`.
static lap_batch_request next_batch(const lap_context *context, size_t position, size_t first_row, size_t end,
                                    const lap_reader *reader) {
    size_t start = context->model->has_kv_cache ? position : 0;
    first_row = LAP_MAX(first_row, position);
    end = LAP_MIN(end, start + (size_t)context->max_batch);
    end = LAP_MIN(end, first_row + lap_context_batch_rows(context));
    lap_batch batch = {.tokens = (int32_t)(end - start),
                       .kv_length = kv_length_for(context, end),
                       .rows = end > first_row ? (int32_t)(end - first_row) : 0,
                       .greedy = reader->greedy && end > first_row};
    if (batch.rows) batch.candidates = reader->candidates;
    return (lap_batch_request){batch, context->tokens + start, (int32_t)start};
}

size_t lap_context_reusable(const lap_context *context) {
    if (!context->session.is_started || !context->model->has_kv_cache) return 0;
    const int32_t cached = LAP_MIN(context->session.info.position, context->cached);
    if (context->rewinds) return (size_t)cached;
    if (context->seen >= 0 && context->seen <= cached) return (size_t)context->seen;
    return (size_t)lap_snapshots_nearest(&context->snapshots, cached);
}

// Gives the first token that the state needs to see, and takes the state back there.
static lap_status resume(lap_context *context, size_t *position, lap_error *error) {
    const int32_t held = context->session.info.position;
    const bool needs_no_past = !context->model->has_kv_cache && (context->rewinds || context->seen == held);
    *position = needs_no_past ? (size_t)held : lap_context_reusable(context);
    lap_snapshots_drop_after(&context->snapshots, (int32_t)*position);
    if (context->rewinds || context->seen == (int64_t)*position) return LAP_OK;
    context->seen = -1;
    if (*position) return lap_snapshots_restore(&context->snapshots, &context->parts, error);
    LAP_TRY(lap_context_compile_decode(context, error));
    return lap_state_reset(lap_session_latest(&context->session)->program, error);
}

// A snapshot can be taken only between batches, so one ends early at the pinned position. It also ends where
// a long replay does, or each of many rewinds in a row would go back to the same snapshot.
static size_t end_of_batch(const lap_context *context, size_t position, size_t end) {
    const size_t held = (size_t)context->session.info.position, pinned = (size_t)context->snapshots.pinned;
    if (!context->snapshots.capacity) return end;
    if (position + LAP_SNAPSHOT_SPACING <= held) end = held;
    return position < pinned ? LAP_MIN(end, pinned) : end;
}

// Before each batch of several tokens, and every so often while decoding.
static lap_status keep_snapshot(lap_context *context, const lap_batch_request *next, lap_error *error) {
    lap_snapshots *snapshots = &context->snapshots;
    const int32_t unsaved = next->position - lap_snapshots_nearest(snapshots, next->position);
    if (next->batch.tokens == 1 && unsaved < LAP_SNAPSHOT_SPACING && next->position != snapshots->pinned)
        return LAP_OK;
    return lap_snapshots_take(snapshots, &context->parts, next->position, error);
}

// One call of lap_context_run.
typedef struct feeding {
    size_t end; // of the tokens
    lap_reader reader;
    size_t rows_read; // so that a recovery gives the reader no row twice
} feeding;

// Gives the reader the rows of the batch that has just run.
static lap_status read_rows(const lap_context *context, feeding *f, lap_error *error) {
    const lap_cached_program *ran = lap_session_latest(&context->session);
    const lap_batch_ports *ports = ran->ports;
    if (!ports->batch.rows) return LAP_OK;
    size_t row_bytes = f->reader.greedy ? sizeof(int32_t) : context->vocabulary * sizeof(float);
    void *result = lap_program_memory(ran->program, &ports->values.result);
    lap_candidates candidates = {ports->batch.candidates, NULL, result};
    if (candidates.shape.chunks) {
        candidates.chunks = lap_program_memory(ran->program, &ports->values.chunks);
        result = &candidates;
    }
    for (size_t i = 0; i < (size_t)ports->batch.rows; i++)
        LAP_TRY(f->reader.read(f->reader.user, f->rows_read++, (char *)result + i * row_bytes,
                               context->vocabulary, error));
    return LAP_OK;
}

// A lap_session_task. The context keeps its tokens, so after a recovery this computes the state again.
static lap_status run_batches(lap_session *session, void *user, lap_error *error) {
    lap_context *context = (lap_context *)session;
    feeding *f = user;
    size_t position;
    LAP_TRY(resume(context, &position, error));
    for (; position < f->end; position = (size_t)context->seen) {
        lap_batch_request request = next_batch(context, position, f->end - f->reader.rows + f->rows_read,
                                               end_of_batch(context, position, f->end), &f->reader);
        context->seen = -1;
        context->cached = request.position;
        LAP_TRY(keep_snapshot(context, &request, error));
        LAP_TRY(lap_session_run(session, &request, error));
        context->seen = context->cached = request.position + request.batch.tokens;
        LAP_TRY(read_rows(context, f, error));
    }
    return LAP_OK;
}

lap_status lap_context_run(lap_context *context, const int32_t *tokens, size_t count, lap_reader reader,
                           lap_error *error) {
    LAP_TRY(lap_context_check(context, context->session.info.position, tokens, count, error));
    if (reader.rows > count)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "results are wanted for %zu tokens, and only %zu are given", reader.rows, count);
    if (count == 0) return LAP_OK;
    lap_session *session = &context->session;
    LAP_TRY(lap_session_check_files(session, error));
    feeding f = {.end = (size_t)session->info.position + count, .reader = reader};
    memcpy(context->tokens + session->info.position, tokens, count * sizeof *tokens);
    LAP_TRY(lap_session_call(session, run_batches, &f, error));
    session->info.position = (int32_t)f.end;
    return LAP_OK;
}

static lap_status copy_logits(void *user, size_t row, void *result, size_t vocabulary, lap_error *error) {
    (void)error;
    memcpy((float *)user + row * vocabulary, result, vocabulary * sizeof(float));
    return LAP_OK;
}

lap_status lap_context_feed(lap_context *context, const int32_t *tokens, size_t count, float *logits,
                            size_t rows, lap_error *error) {
    if (rows && !logits) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the buffer for the logits is NULL");
    lap_reader reader = {.rows = rows, .read = copy_logits, .user = logits};
    return lap_context_run(context, tokens, count, reader, error);
}

static lap_status copy_token(void *user, size_t row, void *result, size_t vocabulary, lap_error *error) {
    int32_t token = *(int32_t *)result;
    if (token < 0 || (size_t)token >= vocabulary)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "the device picked token id %d of %zu; try another device",
                        token, vocabulary);
    ((int32_t *)user)[row] = token;
    return LAP_OK;
}

lap_status lap_context_feed_greedy(lap_context *context, const int32_t *tokens, size_t count, int32_t *next,
                                   lap_error *error) {
    lap_reader reader = {.rows = 1, .greedy = true, .read = copy_token, .user = next};
    return lap_context_run(context, tokens, count, reader, error);
}

lap_status lap_context_rewind(lap_context *context, int32_t position, lap_error *error) {
    if (position < 0 || position > context->session.info.position)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "cannot rewind to position %d: the context holds %d tokens", position,
                        context->session.info.position);
    context->session.info.position = position;
    if (context->snapshots.pinned > position) context->snapshots.pinned = 0;
    return LAP_OK;
}
