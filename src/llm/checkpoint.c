#include "llm/checkpoint.h"

#include <stdlib.h>

#include "base/hash.h"
#include "llm/source.h"
#include "model/family.h"
#include "model/weights.h"
#include "tensor/cache.h"

typedef struct checkpoint_context {
    lap_context context;
    float *rope_table; // a constant of every graph that runs, so it lives as long as the back ends
} checkpoint_context;

static lap_transformer transformer_of(const lap_session *session) {
    const checkpoint_context *own = (const checkpoint_context *)session;
    return (lap_transformer){.model = &own->context.model->base,
                             .length = own->context.length,
                             .cache_type = own->context.cache_type,
                             .rope_table = own->rope_table};
}

static lap_status check_cache(lap_session *session, lap_error *error) {
    const lap_context *context = (lap_context *)session;
    int32_t head_size = context->model->base.config.head_size;
    LAP_TRY(lap_llm_open(session, error));
    if (context->cache_type != LAP_Q8_CACHE || head_size % LAP_CACHE_BLOCK == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "a q8 cache needs heads that are a multiple of %d wide, and this model's are %d; use f16",
                    LAP_CACHE_BLOCK, head_size);
}

static lap_context_cost resize(lap_session *session, int level) {
    lap_llm_resize((lap_context *)session, LAP_DEFAULT_LENGTH >> level, level);
    lap_transformer transformer = transformer_of(session);
    return (lap_context_cost){transformer.length, lap_transformer_bytes_per_position(&transformer)};
}

// LongRoPE's frequencies depend on the context's length.
static uint64_t hash_rope(uint64_t hash, const lap_rotation *rope, int32_t length) {
    for (int32_t i = 0; i < rope->size / 2; i++)
        hash = lap_hash(hash, &(float){lap_rope_frequency(rope, i, length)}, sizeof(float));
    return lap_hash(hash, &rope->scaling.magnitude, sizeof(float));
}

// The config may lie outside the files of weights, and a fingerprint's samples miss most norms and biases.
static uint64_t hash_settings(const lap_model *model, int32_t length) {
    const lap_config *config = &model->config;
    const float numbers[] = {(float)config->heads, (float)config->window, (float)config->rope_pairs,
                             config->norm_epsilon, config->attention_scale};
    uint64_t hash = lap_hash(lap_hash_text(LAP_HASH_START, config->family->name), numbers, sizeof numbers);
    hash = lap_hash(hash, config->own, sizeof config->own);
    hash = hash_rope(hash_rope(hash, &config->rope, length), &config->local_rope, length);
    for (int32_t i = 0; i < config->layers; i++)
        hash = lap_hash(hash, &(uint8_t){(uint8_t)model->layers[i].kind}, 1);
    for (const lap_weight *weight = model->weights; weight < model->weights + model->weight_count; weight++)
        if (!lap_weight_is_matrix(weight) && weight->tensor.data)
            hash = lap_hash_words(hash, weight->tensor.data, lap_shape_elements(&weight->tensor.shape));
    return hash;
}

static lap_status prepare(lap_session *session, lap_error *error) {
    checkpoint_context *own = (checkpoint_context *)session;
    lap_transformer transformer = transformer_of(session);
    own->context.settings_hash = hash_settings(transformer.model, transformer.length);
    own->rope_table = lap_transformer_rope_table(&transformer);
    return own->rope_table ? lap_llm_prepare(session, error) : LAP_NO_MEMORY(error);
}

static void close_context(lap_session *session) {
    checkpoint_context *own = (checkpoint_context *)session;
    free(own->rope_table);
    own->rope_table = NULL;
    lap_llm_close(session);
}

static lap_status build(lap_session *session, void *request, lap_built_graph *built, lap_error *error) {
    lap_batch_ports *ports = lap_llm_add_ports(built, request);
    if (!ports) return LAP_NO_MEMORY(error);
    lap_transformer transformer = transformer_of(session);
    ports->values = lap_transformer_build(&built->graph, &transformer, ports->batch);
    return LAP_OK;
}

static const lap_source_methods methods = {
    .session_bytes = sizeof(checkpoint_context),
    .init = lap_llm_init,
    .open = check_cache,
    .resize = resize,
    .prepare = prepare,
    .close = close_context,
    .cache_set = lap_llm_cache_set,
    .matches = lap_llm_matches,
    .build = build,
    .bind = lap_llm_bind,
    .sample = lap_llm_sample,
    .run_sample = lap_llm_run_sample,
    .run_prompt = lap_llm_run_prompt,
};

void lap_checkpoint_make_source(lap_language_model *model) {
    model->has_kv_cache = true;
    model->source = (lap_graph_source){.methods = &methods,
                                       .model = model,
                                       .files = model->base.files.items,
                                       .file_count = model->base.files.count,
                                       .shape_hash = lap_llm_shape_hash(&model->base.info, 0)};
}
