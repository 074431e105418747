#include "llm/exported.h"

#include <string.h>

#include "base/arith.h"
#include "base/hash.h"
#include "llm/logits.h"
#include "llm/signature.h"
#include "llm/source.h"
#include "module/import.h"

struct lap_exported {
    lap_module *module;
    lap_signature signature;
};

typedef struct exported_context {
    lap_context context;
    lap_import_scope imports;
} exported_context;

static lap_status init(lap_session *session, lap_error *error) {
    const lap_language_model *model = session->source.model;
    ((exported_context *)session)->imports =
        (lap_import_scope){.module = model->exported->module, .session = session};
    ((lap_context *)session)->settings_hash =
        lap_hash_text(lap_hash_text(LAP_HASH_START, model->exported->signature.method->name),
                      lap_types[model->exported->module->weights].name);
    return lap_llm_init(session, error);
}

static void close_context(lap_session *session) {
    lap_store_free(&((exported_context *)session)->imports.store);
    lap_llm_close(session);
}

// Adds the batch's inputs and the method's nodes. A static shape is padded with zeros after the batch's
// tokens, which causal attention never shows to them.
static lap_status import(exported_context *own, const lap_batch_request *request, lap_graph *graph,
                         lap_transformer_ports *ports, lap_imported *imported, lap_error *error) {
    const lap_signature *signature = &own->context.model->exported->signature;
    int32_t tokens = signature->dynamic ? request->batch.tokens : signature->most_tokens;
    int32_t count = signature->positions == LAP_POSITIONS_EACH ? tokens : 1;
    int32_t *ids = LAP_NEW(&graph->arena, int32_t, (size_t)tokens);
    int32_t *positions = LAP_NEW(&graph->arena, int32_t, (size_t)count);
    if (!ids || !positions) return LAP_NO_MEMORY(error);
    if (request->ids) memcpy(ids, request->ids, (size_t)request->batch.tokens * sizeof *ids);
    for (int32_t i = 0; i < count; i++) positions[i] = request->position + i;

    ports->ids = lap_input(graph, LAP_I32, LAP_SHAPE(1, tokens));
    ports->position = lap_input(graph, LAP_I32, LAP_SHAPE(count));
    lap_import_request wanted = {
        .method = signature->method,
        .inputs = (lap_arg[]){lap_arg_of((lap_typed_value){signature->token_dtype, ports->ids}),
                              lap_arg_of((lap_typed_value){signature->position_dtype, ports->position})},
        .input_count = signature->method->input_count,
        .feeds = (lap_feed[]){{ports->ids, ids}, {ports->position, positions}},
        .feed_count = 2,
        .cache_type = own->context.cache_type,
        .kv_length = signature->positions == LAP_POSITIONS_NONE ? 0 : request->batch.kv_length,
    };
    return lap_module_import(&own->imports, &wanted, graph, imported, error);
}

static lap_status build(lap_session *session, void *request, lap_built_graph *built, lap_error *error) {
    exported_context *own = (exported_context *)session;
    lap_batch_ports *ports = lap_llm_add_ports(built, request);
    if (!ports) return LAP_NO_MEMORY(error);
    lap_imported imported;
    LAP_TRY(import(own, request, &built->graph, &ports->values, &imported, error));
    ports->checks = imported.checks;
    built->single_use = imported.single_use;
    lap_batch batch = ports->batch;
    if (batch.rows == 0) return LAP_OK;

    const lap_arg *output = &imported.outputs[0];
    lap_token_rows rows = {ports->values.ids.shape.size[1], batch.tokens - batch.rows, batch.rows};
    lap_value logits = output->kind == LAP_ARG_TYPED ? output->typed.value : (lap_value){0};
    LAP_TRY(lap_pick_logits(&built->graph, &logits, (int64_t)own->context.vocabulary, rows,
                            own->imports.module->file.format->advice, error));
    lap_transformer_add_results(&built->graph, logits, batch, &ports->values);
    return LAP_OK;
}

// A program's caches can have another type than f32 if only attention reads them, which an import of it
// tells.
static lap_status settle_caches(lap_session *session, lap_error *error) {
    lap_context *context = (lap_context *)session;
    LAP_TRY(lap_llm_open(session, error));
    if (context->cache_type == LAP_F32) return LAP_OK;
    lap_built_graph built = {0};
    lap_batch_request decode = {
        .batch = {.tokens = 1, .kv_length = context->model->base.info.trained_context}};
    lap_status status = build(session, &decode, &built, NULL);
    lap_graph_free(&built.graph);
    if (status == LAP_OK) return LAP_OK;
    if (session->policy.options.kv_cache)
        lap_policy_note(&session->policy, "the program's cache cannot be %s, and stays as it was exported",
                        session->policy.options.kv_cache);
    context->cache_type = LAP_F32;
    return lap_session_reopen(session, error);
}

// A program's caches have the size that it was exported with, so a shorter context would save nothing.
static lap_context_cost resize(lap_session *session, int level) {
    lap_context *context = (lap_context *)session;
    lap_llm_resize(context, LAP_DEFAULT_LENGTH, level);
    context->max_batch = LAP_MIN(context->max_batch, context->model->exported->signature.most_tokens);
    return (lap_context_cost){.length = context->length};
}

static lap_status bind(lap_session *session, void *request, const lap_cached_program *cached,
                       lap_error *error) {
    const lap_batch_ports *ports = cached->ports;
    LAP_TRY(lap_llm_bind(session, request, cached, error));
    return lap_check_inputs(cached->program, ports->checks, &(bool){false}, error);
}

static lap_status collect(lap_session *session, void *request, const lap_cached_program *cached,
                          lap_error *error) {
    (void)session, (void)request;
    const lap_batch_ports *ports = cached->ports;
    return lap_check_results(cached->program, ports->checks, &(bool){false}, error);
}

static const lap_source_methods methods = {
    .session_bytes = sizeof(exported_context),
    .init = init,
    .open = settle_caches,
    .resize = resize,
    .prepare = lap_llm_prepare,
    .close = close_context,
    .cache_set = lap_llm_cache_set,
    .matches = lap_llm_matches,
    .build = build,
    .bind = bind,
    .collect = collect,
    .sample = lap_llm_sample,
    .run_sample = lap_llm_run_sample,
    .run_prompt = lap_llm_run_prompt,
};

lap_status lap_exported_open(lap_language_model *model, const lap_source *source,
                             const lap_model_options *options, lap_error *error) {
    lap_exported *exported = model->exported = LAP_NEW(&model->base.arena, lap_exported, 1);
    if (!exported) return LAP_NO_MEMORY(error);
    lap_module_options module_options = {sizeof module_options, options->data_paths,
                                         .weights = options->weights};
    const char *path = source->weights;
    LAP_TRY(lap_module_open_as(NULL, path, source->assets, &module_options, &exported->module, error));
    const lap_module *module = exported->module;
    const lap_method *method;
    lap_status status = lap_module_find(module, options->method, &method, error);
    if (status == LAP_OK) status = lap_signature_read(method, &exported->signature, error);
    if (status != LAP_OK) {
        lap_error_prefix(error, "%s", path);
        return status;
    }
    LAP_TRY(lap_signature_describe(&exported->signature, module, path, &model->base, error));
    model->has_kv_cache = exported->signature.positions != LAP_POSITIONS_NONE;
    model->source = (lap_graph_source){
        .methods = &methods,
        .model = model,
        .files = module->file.files.items,
        .file_count = module->file.files.count,
        .shared = module->shared,
        .shape_hash = lap_llm_shape_hash(&model->base.info, lap_module_shape_hash(module))};
    lap_resource_retain(module->shared); // closing a model releases its source's
    return LAP_OK;
}

void lap_exported_close(lap_exported *exported) {
    if (exported) lap_module_close(exported->module);
}
