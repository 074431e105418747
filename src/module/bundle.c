// Each blob becomes a method of one instruction, which calls it. One executor runs them all.
#include "lapilli/bundle.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/options.h"
#include "module/executor.h"

struct lap_bundle {
    lap_module module; // lists no methods; the parts are in its arena
    lap_executor *executor;
};

struct lap_part {
    lap_bundle *bundle;
    lap_pte_delegate delegate;
    lap_arity arity;
    lap_array *inputs;   // of the current run
    lap_method_call run; // likewise
    lap_pte_instruction call;
    lap_pte_method method; // has no values before the first run, since only the caller knows their dtypes
};

static bool find_nothing(void *user, const char *key, const void **data, size_t *size) {
    (void)user, (void)key, (void)data, (void)size;
    return false;
}

static lap_status set_up(lap_bundle *bundle, const lap_bundle_options *options,
                         const lap_context_options *context, lap_error *error) {
    lap_bundle_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    LAP_TRY(lap_module_set_weights(&bundle->module, own.weights, error));
    bundle->module.pte.lender = own.find_data ? own.find_data : find_nothing;
    bundle->module.pte.lender_user = own.user;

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
    lap_pte_free(&bundle->module.pte);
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
    lap_pte *pte = &bundle->module.pte;
    lap_part *added = LAP_NEW(&pte->arena, lap_part, 1);
    const char *name = lap_arena_string(&pte->arena, backend);
    uint8_t *copy = LAP_NEW(&pte->arena, uint8_t, size);
    if (!added || !name || !copy) return LAP_NO_MEMORY(error);
    if (size) memcpy(copy, blob, size);
    *added = (lap_part){.bundle = bundle, .delegate = {name, {copy, size}, NULL}};
    LAP_TRY(lap_pte_parse_delegate(pte, &added->delegate, error));
    LAP_TRY(lap_import_survey(pte, &added->delegate, &added->arity, error));
    added->inputs = LAP_NEW(&pte->arena, lap_array, added->arity.inputs);
    if (!added->inputs) return LAP_NO_MEMORY(error);
    *part = added;
    return LAP_OK;
}

void lap_part_trim(lap_part *part) {
    if (part) lap_executor_forget(part->bundle->executor, &part->method);
}

lap_arity lap_part_arity(const lap_part *part) {
    return part->arity;
}

// The caller's runtime has the bounds of the shapes, and checks them.
static lap_pte_value value_like(const lap_argument *argument, int rank, lap_pte_tensor *tensor) {
    lap_dtype dtype = argument->array.dtype;
    if (argument->is_number)
        return (lap_pte_value){.kind = dtype == LAP_DTYPE_BOOL     ? LAP_PTE_BOOL
                                       : lap_dtype_is_float(dtype) ? LAP_PTE_REAL
                                                                   : LAP_PTE_INTEGER};
    *tensor =
        (lap_pte_tensor){.dtype = dtype, .shape.rank = rank, .dynamic = true, .unbounded = true, .name = ""};
    return (lap_pte_value){.kind = LAP_PTE_TENSOR, .tensor = tensor};
}

static lap_status make_method(lap_part *part, const lap_argument *arguments, lap_error *error) {
    size_t inputs = part->arity.inputs, count = inputs + part->arity.outputs;
    for (size_t i = inputs; i < count; i++)
        if (!lap_dtype_name(arguments[i].array.dtype))
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "output %zu has the unknown dtype %d", i - inputs,
                            (int)arguments[i].array.dtype);
    lap_arena *arena = &part->bundle->module.pte.arena;
    lap_pte_value *values = LAP_NEW(arena, lap_pte_value, count);
    lap_pte_tensor *tensors = LAP_NEW(arena, lap_pte_tensor, count);
    int32_t *indices = LAP_NEW(arena, int32_t, count);
    if (!values || !tensors || !indices) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        indices[i] = (int32_t)i;
        values[i] = value_like(&arguments[i], i < inputs ? arguments[i].array.rank : 0, &tensors[i]);
    }
    part->call = (lap_pte_instruction){.action = LAP_PTE_DELEGATE, .args = {indices, count}};
    part->method = (lap_pte_method){.name = part->delegate.backend,
                                    .values = values,
                                    .instructions = &part->call,
                                    .delegates = &part->delegate,
                                    .value_count = count,
                                    .instruction_count = 1,
                                    .delegate_count = 1,
                                    .inputs = {indices, inputs},
                                    .outputs = {indices + inputs, count - inputs}};
    return LAP_OK;
}

static uint64_t shape_hash(const lap_part *part) {
    const lap_type *weights = &part->bundle->module.weights;
    lap_region blob = part->delegate.blob;
    return lap_hash(lap_hash(LAP_HASH_START, weights, sizeof *weights), blob.data, blob.size);
}

lap_status lap_part_run(lap_part *part, const lap_argument *arguments, const lap_array **results,
                        lap_error *error) {
    *results = NULL;
    if (!part || !arguments) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the part or its arguments are NULL");
    size_t count = part->arity.inputs;
    for (size_t i = 0; i < count; i++) part->inputs[i] = arguments[i].array;
    LAP_TRY(lap_check_arrays(&(lap_method_info){.input_count = count}, part->inputs, count, error));
    if (!part->method.values) LAP_TRY(make_method(part, arguments, error));
    lap_executor *executor = part->bundle->executor;
    part->run = (lap_method_call){.method = &part->method, .inputs = part->inputs, .input_count = count};
    if (!executor->session.info.device) {
        executor->session.source.sample = &part->run;
        executor->session.source.shape_hash = shape_hash(part);
    }
    return lap_executor_call(executor, part->run, results, &(size_t){0}, error);
}
