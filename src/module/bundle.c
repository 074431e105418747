// Each blob becomes a method of one instruction, which calls it. One executor runs them all.
#include "lapilli/bundle.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/options.h"
#include "import/executorch/executorch.h"
#include "module/executor.h"

struct lap_bundle {
    lap_module module; // lists no methods; the parts are in its arena
    lap_executor *executor;
};

struct lap_part {
    lap_bundle *bundle;
    lap_blob_method blob; // declared at the first run, since only the caller knows its arguments' dtypes
    lap_array *inputs;    // of the current run
    lap_method_call run;  // likewise
};

static lap_status set_up(lap_bundle *bundle, const lap_bundle_options *options,
                         const lap_context_options *context, lap_error *error) {
    lap_bundle_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    LAP_TRY(lap_module_set_weights(&bundle->module, own.weights, error));
    LAP_TRY(lap_blob_program_create(own.find_data, own.user, &bundle->module.file, error));

    lap_graph_source source = lap_method_source(&bundle->module, NULL);
    lap_session *session;
    LAP_TRY(lap_session_create(&source, context, &session, error));
    lap_executor *executor = bundle->executor = (lap_executor *)session;
    const char *cache = session->policy.options.kv_cache;
    executor->cache_type = cache && strcmp(cache, "f16") == 0 ? LAP_F16 : LAP_F32;
    if (cache && strcmp(cache, lap_types[executor->cache_type].name) != 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "a delegate's KV cache is f32 or f16, not '%.40s'", cache);
    // "auto" waits for the first part to run, since there is nothing to time before.
    return session->policy.automatic ? LAP_OK : lap_session_start(session, error);
}

lap_status lap_bundle_create(const lap_bundle_options *options, const lap_context_options *context,
                             lap_bundle **bundle, lap_error *error) {
    *bundle = calloc(1, sizeof **bundle);
    if (!*bundle) return LAP_NO_MEMORY(error);
    lap_status status = set_up(*bundle, options, context, error);
    if (status != LAP_OK) {
        lap_bundle_free(*bundle);
        *bundle = NULL;
    }
    return status;
}

void lap_bundle_free(lap_bundle *bundle) {
    if (!bundle) return;
    lap_executor_free(bundle->executor);
    lap_program_file_close(&bundle->module.file);
    free(bundle);
}

const lap_context_info *lap_bundle_describe(const lap_bundle *bundle) {
    return lap_executor_describe(bundle->executor);
}

lap_status lap_bundle_add(lap_bundle *bundle, const char *backend, const void *blob, size_t size,
                          lap_part **part, lap_error *error) {
    *part = NULL;
    if (!bundle || !backend || (!blob && size))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the bundle, the back end's name or the blob is NULL");
    lap_program_file *file = &bundle->module.file;
    lap_part *added = LAP_NEW(&file->arena, lap_part, 1);
    if (!added) return LAP_NO_MEMORY(error);
    added->bundle = bundle;
    LAP_TRY(lap_blob_method_add(file, backend, (lap_region){blob, size}, &added->blob, error));
    added->inputs = LAP_NEW(&file->arena, lap_array, added->blob.method.input_count);
    if (!added->inputs) return LAP_NO_MEMORY(error);
    *part = added;
    return LAP_OK;
}

void lap_part_trim(lap_part *part) {
    if (part) lap_executor_forget(part->bundle->executor, &part->blob.method);
}

lap_arity lap_part_arity(const lap_part *part) {
    return (lap_arity){part->blob.method.input_count, part->blob.method.output_count};
}

static uint64_t shape_hash(const lap_part *part) {
    const lap_type *weights = &part->bundle->module.weights;
    lap_region blob = part->blob.bytes;
    return lap_hash(lap_hash(LAP_HASH_START, weights, sizeof *weights), blob.data, blob.size);
}

lap_status lap_part_run(lap_part *part, const lap_argument *arguments, const lap_array **results,
                        lap_error *error) {
    *results = NULL;
    if (!part || !arguments) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the part or its arguments are NULL");
    size_t count = part->blob.method.input_count;
    for (size_t i = 0; i < count; i++) part->inputs[i] = arguments[i].array;
    LAP_TRY(lap_check_arrays(&(lap_method_info){.input_count = count}, part->inputs, count, error));
    if (!part->blob.method.body)
        LAP_TRY(lap_blob_method_declare(&part->bundle->module.file, &part->blob, arguments, error));
    lap_executor *executor = part->bundle->executor;
    part->run = (lap_method_call){.method = &part->blob.method, .inputs = part->inputs, .input_count = count};
    if (!executor->session.info.device) {
        executor->session.source.sample = &part->run;
        executor->session.source.shape_hash = shape_hash(part);
    }
    return lap_executor_call(executor, part->run, results, &(size_t){0}, error);
}
