#include "llm/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/hash.h"

enum {
    MAX_LENGTH = 1 << 24, // past this, f32 cannot tell neighbouring positions apart
    DEFAULT_BATCH = 512,
    SMALLEST_BATCH = 64,
    CACHED_PROGRAMS = 8,
};

uint64_t lap_llm_shape_hash(const lap_model_info *info, uint64_t more) {
    uint64_t sizes[] = {info->parameters, info->weight_bytes, (uint64_t)info->layers,
                        (uint64_t)info->vocabulary, more};
    return lap_hash(LAP_HASH_START, sizes, sizeof sizes);
}

lap_status lap_llm_init(lap_session *session, lap_error *error) {
    lap_context *context = (lap_context *)session;
    context->model = session->source.model;
    const lap_model_info *model = &context->model->base.info;
    const lap_context_options *options = &session->policy.options;
    context->vocabulary = (size_t)model->vocabulary;
    if (options->length < 0 || options->length > MAX_LENGTH)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the context length must be from 1 to %d tokens, not %d",
                        MAX_LENGTH, options->length);
    if (model->longest_context && options->length > model->longest_context)
        return LAP_FAIL(
            error, LAP_ERROR_CONTEXT_FULL,
            "%s was exported for a context of %d tokens, not %d; choose a shorter one, or export it "
            "again with a larger --max_context_length and --max_seq_length",
            model->name, model->longest_context, options->length);
    if (options->batch < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the batch must be at least 1 token, not %d",
                        options->batch);
    return LAP_OK;
}

lap_status lap_llm_open(lap_session *session, lap_error *error) {
    lap_type *type = &((lap_context *)session)->cache_type;
    const char *name = session->policy.options.kv_cache;
    *type = session->runtime.targets.device->is_reference ? LAP_F32 : LAP_F16;
    if (!name) return LAP_OK;
    *type = strcmp(name, "f32") == 0 ? LAP_F32 : strcmp(name, "f16") == 0 ? LAP_F16 : LAP_Q8_CACHE;
    if (strcmp(name, lap_types[*type].name) == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "a KV cache is f32, f16 or q8, not '%.40s'", name);
}

void lap_llm_resize(lap_context *context, int32_t default_length, int level) {
    const lap_context_options *options = &context->session.policy.options;
    int32_t batch = options->batch ? options->batch : LAP_MAX(DEFAULT_BATCH >> level, SMALLEST_BATCH);
    context->length = options->length ? options->length
                                      : LAP_MIN(context->model->base.info.trained_context, default_length);
    context->max_batch = context->model->has_kv_cache ? LAP_MIN(batch, context->length) : context->length;
}

lap_status lap_llm_prepare(lap_session *session, lap_error *error) {
    lap_context *context = (lap_context *)session;
    context->seen = context->cached = 0;
    context->on_cpu = lap_primary(&session->runtime.targets)->is_cpu;
    LAP_TRY(lap_context_compile_decode(context, error));
    const lap_cached_program *decode = lap_session_latest(session);
    context->rewinds = lap_state_rewinds(decode->program);
    LAP_TRY(lap_state_list(decode->program, &((const lap_batch_ports *)decode->ports)->values.position,
                           context->length, &context->parts, error));
    context->parts.is_portable &= context->model->has_kv_cache;
    if (context->model->has_kv_cache) lap_snapshots_plan(&context->snapshots, &context->parts);
    LAP_TRY(lap_session_check_files(session, error));
    // From here on the caller counts on the length, so a recovery must keep it.
    session->policy.options.length = context->length;
    if (!context->tokens) context->tokens = LAP_NEW(&session->policy.arena, int32_t, (size_t)context->length);
    return context->tokens ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_llm_close(lap_session *session) {
    lap_context *context = (lap_context *)session;
    free(context->parts.list.items);
    context->parts = (lap_state_parts){0};
    lap_snapshots_drop_after(&context->snapshots, 0);
}

// One program is enough in two cases. With many rows of logits, it holds megabytes for them. Without a KV
// cache, each batch is longer than the last.
lap_cache_set lap_llm_cache_set(const lap_session *session, const void *request) {
    bool keeps_one = ((const lap_batch_request *)request)->batch.rows > 1 ||
                     !((const lap_context *)session)->model->has_kv_cache;
    return (lap_cache_set){keeps_one, keeps_one ? 1 : CACHED_PROGRAMS};
}

bool lap_llm_matches(const void *ports, const void *request) {
    const lap_batch *a = &((const lap_batch_ports *)ports)->batch,
                    *b = &((const lap_batch_request *)request)->batch;
    return a->tokens == b->tokens && a->kv_length == b->kv_length && a->rows == b->rows &&
           memcmp(&a->paging, &b->paging, sizeof a->paging) == 0 && a->greedy == b->greedy &&
           a->candidates.chunks == b->candidates.chunks && a->candidates.width == b->candidates.width;
}

lap_batch_ports *lap_llm_add_ports(lap_built_graph *built, const lap_batch_request *request) {
    lap_batch_ports *ports = built->ports = LAP_NEW(&built->graph.arena, lap_batch_ports, 1);
    if (ports) ports->batch = request->batch;
    return ports;
}

lap_status lap_llm_bind(lap_session *session, void *request, const lap_cached_program *cached,
                        lap_error *error) {
    (void)session, (void)error;
    const lap_batch_request *own = request;
    const lap_transformer_ports *values = &((const lap_batch_ports *)cached->ports)->values;
    int32_t *ids = lap_program_memory(cached->program, &values->ids);
    int32_t *positions = lap_program_memory(cached->program, &values->position);
    memcpy(ids, own->ids, (size_t)own->batch.tokens * sizeof *ids);
    for (int32_t i = 0; i < values->position.shape.size[0]; i++) positions[i] = own->position + i;
    return LAP_OK;
}

// Decode and prefill, both at the end of a full context.
void *lap_llm_sample(lap_session *session, size_t index) {
    lap_context *context = (lap_context *)session;
    int32_t tokens = index == LAP_SAMPLE_TYPICAL ? 1 : context->max_batch;
    context->sample = (lap_batch_request){
        .batch = {.tokens = tokens, .kv_length = context->length, .rows = 1, .greedy = true}};
    return index <= LAP_SAMPLE_LARGEST ? &context->sample : NULL;
}

static lap_status run_from_the_start(lap_context *context, int32_t count, lap_error *error) {
    int32_t tokens[LAP_SAMPLE_PROMPT] = {0}, next;
    LAP_TRY(lap_context_rewind(context, 0, error));
    return lap_context_feed_greedy(context, tokens, (size_t)LAP_MIN(count, context->length), &next, error);
}

lap_status lap_llm_run_sample(lap_session *session, lap_error *error) {
    return run_from_the_start((lap_context *)session, 1, error);
}

lap_status lap_llm_run_prompt(lap_session *session, lap_error *error) {
    return run_from_the_start((lap_context *)session, LAP_SAMPLE_PROMPT, error);
}
