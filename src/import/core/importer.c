// What the interpreter and the delegates both build on.
#include "import/core/importer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "import/core/wide.h"

enum { MAX_WORK = 1 << 26, MAX_NODES = 1 << 17, MAX_STORAGES = 1 << 19 };

void lap_store_free(lap_store *store) {
    lap_constants_free(&store->constants);
    free(store->states.items);
    *store = (lap_store){0};
}

void lap_store_hide_state(lap_store *store, size_t first) {
    for (size_t i = first; i < store->states.count; i++)
        store->states.items[i].key.owner = store; // as no key has
}

lap_constants *lap_importer_constants(lap_importer *importer) {
    return importer->constants;
}

bool lap_stored_is_mapped(const lap_call *call) {
    return !call->importer->source->pte->lender;
}

bool lap_import_fail(lap_importer *importer, lap_status status, const char *format, ...) {
    lap_error *error = &importer->graph->error;
    if (error->status != LAP_OK) return false;
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    lap_error_set(error, status, "%s", message);
    return false;
}

void *lap_scratch(lap_importer *importer, size_t count, size_t size) {
    void *memory = lap_arena_alloc(&importer->scratch, count, size);
    if (!memory) lap_import_fail(importer, LAP_ERROR_MEMORY, "out of memory");
    return memory;
}

bool lap_spend(lap_importer *importer, uint64_t steps) {
    importer->work += LAP_MIN(steps, (uint64_t)MAX_WORK + 1);
    if (importer->work > MAX_WORK)
        return lap_import_fail(importer, LAP_ERROR_UNSUPPORTED,
                               "it takes too many steps to import; one of its loops may never end");
    if (importer->graph->nodes.count > MAX_NODES || importer->graph->storages.count > MAX_STORAGES)
        return lap_import_fail(importer, LAP_ERROR_UNSUPPORTED,
                               "with its loops unrolled, it has more than %d nodes or %d tensors", MAX_NODES,
                               MAX_STORAGES);
    return lap_import_is_sound(importer);
}

bool lap_is_in_place(const char *name) {
    size_t length = strlen(name);
    return length > 2 && name[length - 1] == '_' && name[length - 2] != '_';
}

const lap_operator *lap_find_lowering(const char *name) {
    const lap_operator *op = lap_find_operator(name);
    char functional[128] = "";
    if (op || !lap_is_in_place(name) || strlen(name) > sizeof functional) return op;
    snprintf(functional, sizeof functional, "%.*s", (int)strlen(name) - 1, name);
    return lap_find_operator(functional);
}

static lap_arg cast_result(lap_call *call, lap_arg result, lap_dtype dtype) {
    bool differs = (result.kind == LAP_ARG_TYPED && result.typed.dtype != dtype) ||
                   (result.kind == LAP_ARG_STORED && result.stored.dtype != dtype);
    return differs
               ? lap_arg_of((lap_typed_value){dtype, lap_cast(call, lap_as_held_typed(call, &result), dtype)})
               : result;
}

void lap_call_operator(lap_call *call, const char *name) {
    memset(call->results, 0, sizeof call->results);
    call->op = lap_find_lowering(name);
    if (!call->op) {
        lap_import_fail(call->importer, LAP_ERROR_UNSUPPORTED, "the operator %.200s is not supported", name);
        return;
    }
    if (!lap_spend(call->importer, 1)) return;
    size_t nodes = call->graph->nodes.count;
    call->op->lower(call);
    for (size_t i = 0; i < LAP_MAX_RESULTS && lap_spend(call->importer, 0); i++) {
        lap_arg *result = &call->results[i];
        if (result->kind == LAP_ARG_LIST) {
            *result = lap_arg_list(call, result->items, result->count);
            for (size_t k = 0; k < result->count; k++)
                ((lap_arg *)result->items)[k] = cast_result(call, result->items[k], call->dtypes[i]);
        }
        *result = cast_result(call, *result, call->dtypes[i]);
        if (result->kind == LAP_ARG_TYPED && call->graph->nodes.count > nodes)
            result->typed.value = lap_compacted(call, result->typed.value);
    }
}

lap_region lap_named_bytes(lap_importer *importer, const char *key) {
    lap_named named = {0};
    lap_error error;
    if (lap_pte_find_data(importer->source->pte, key, &named, &error) != LAP_OK)
        lap_import_fail(importer, error.status, "%s", error.message);
    return named.bytes;
}

lap_arg lap_arg_stored(lap_importer *importer, lap_region bytes, lap_dtype dtype, lap_shape shape) {
    lap_arg arg = {.kind = LAP_ARG_STORED, .stored = {.dtype = dtype, .shape = shape, .data = bytes.data}};
    size_t width = lap_dtype_bytes(dtype);
    bool valid = width && shape.rank >= 0 && shape.rank <= LAP_MAX_RANK &&
                 lap_check_shape(&(lap_tensor){.name = "", .shape = shape}, NULL) == LAP_OK &&
                 lap_shape_elements(&shape) <= bytes.size / width &&
                 (lap_shape_elements(&shape) == 0 || (uintptr_t)bytes.data % width == 0);
    if (!valid)
        lap_import_fail(importer, LAP_ERROR_FORMAT,
                        "the file is damaged: a constant's dtype, shape or alignment does not fit its data");
    if (!lap_import_is_sound(importer)) return (lap_arg){0};
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        arg.stored.stride[axis] = stride;
        stride *= LAP_MAX(shape.size[axis], 1);
    }
    return arg;
}
