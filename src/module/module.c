#include "module/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/hash.h"
#include "base/options.h"

lap_status lap_module_set_weights(lap_module *module, const char *name, lap_error *error) {
    static const struct {
        const char *name;
        lap_type type;
    } choices[] = {{"f32", LAP_F32}, {"f16", LAP_F16}, {"q8_0", LAP_Q8_0}, {"q4_0", LAP_Q4_0}};
    for (size_t i = 0; i < LAP_COUNT(choices); i++) {
        module->weights = choices[i].type;
        if (!name || strcasecmp(name, choices[i].name) == 0) return LAP_OK;
    }
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "weights cannot be stored as '%s'; choose f16, q8_0 or q4_0",
                    name);
}

static lap_status map(lap_module *module, const char *path, lap_region *bytes, lap_error *error) {
    if (!LAP_RESERVE(&module->files, 1)) return LAP_NO_MEMORY(error);
    lap_file *file = &module->files.items[module->files.count];
    LAP_TRY(lap_file_map(path, file, error));
    module->files.count++;
    *bytes = (lap_region){file->data, file->size};
    return LAP_OK;
}

static lap_array describe_input(const lap_pte_value *value) {
    switch (value->kind) {
    case LAP_PTE_BOOL: return (lap_array){.dtype = LAP_DTYPE_BOOL};
    case LAP_PTE_INTEGER: return (lap_array){.dtype = LAP_DTYPE_I64};
    case LAP_PTE_REAL: return (lap_array){.dtype = LAP_DTYPE_F64};
    default:
        return (lap_array){(lap_dtype)value->tensor->dtype, value->tensor->shape.rank,
                           value->tensor->shape.size, NULL};
    }
}

static const int *order_of(const lap_pte_value *value) {
    return value->kind == LAP_PTE_TENSOR ? value->tensor->order : NULL;
}

static lap_status describe(lap_module *module, lap_error *error) {
    lap_pte *pte = &module->pte;
    module->infos = LAP_NEW(&pte->arena, lap_method_info, pte->method_count);
    if (!module->infos) return LAP_NO_MEMORY(error);
    for (size_t m = 0; m < pte->method_count; m++) {
        const lap_pte_method *method = &pte->methods[m];
        lap_array *inputs = LAP_NEW(&pte->arena, lap_array, method->inputs.count);
        const int **orders = LAP_NEW(&pte->arena, const int *, method->inputs.count + method->outputs.count);
        if (!inputs || !orders) return LAP_NO_MEMORY(error);
        size_t count = 0;
        for (size_t i = 0; i < method->inputs.count; i++) {
            const lap_pte_value *value = &method->values[method->inputs.items[i]];
            if (!lap_pte_is_given(value)) continue;
            orders[count] = order_of(value);
            inputs[count++] = describe_input(value);
        }
        for (size_t i = 0; i < method->outputs.count; i++)
            orders[count + i] = order_of(&method->values[method->outputs.items[i]]);
        module->infos[m] =
            (lap_method_info){method->name, inputs, count, method->outputs.count, orders, orders + count};
    }
    return LAP_OK;
}

lap_status lap_module_parse(lap_module *module, lap_region program, lap_error *error) {
    lap_status status = lap_pte_parse(program, &module->pte, error);
    if (status == LAP_OK) status = lap_import_check(&module->pte, error);
    if (status == LAP_ERROR_UNSUPPORTED && error && !lap_error_has_advice(error)) {
        lap_error cause = *error;
        lap_error_set(error, status, "%s" LAP_ADVICE "; " LAP_EXPORT_AGAIN, cause.message);
    }
    return status == LAP_OK ? describe(module, error) : status;
}

static lap_status about(const char *path, lap_status status, lap_error *error) {
    if (status != LAP_OK) lap_error_prefix(error, "%s", path);
    return status;
}

static lap_status load(lap_module *module, const char *path, const lap_module_options *options,
                       lap_error *error) {
    lap_module_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    LAP_TRY(lap_module_set_weights(module, own.weights, error));
    lap_region program, data;
    LAP_TRY(map(module, path, &program, error));
    for (const char *const *data_path = own.data_paths; data_path && *data_path; data_path++) {
        LAP_TRY(map(module, *data_path, &data, error));
        LAP_TRY(about(*data_path, lap_ptd_parse(data, &module->pte.named, error), error));
    }
    return about(path, lap_module_parse(module, program, error), error);
}

lap_status lap_module_open(const char *path, const lap_module_options *options, lap_module **module,
                           lap_error *error) {
    *module = NULL;
    if (!path) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the path is NULL");
    lap_module *opened = calloc(1, sizeof *opened);
    if (!opened) return LAP_NO_MEMORY(error);
    opened->shared = lap_resource_create_root();
    lap_status status = opened->shared ? load(opened, path, options, error) : LAP_NO_MEMORY(error);
    if (status == LAP_OK)
        *module = opened;
    else
        lap_module_close(opened);
    return status;
}

void lap_module_close(lap_module *module) {
    if (!module) return;
    lap_resource_release(module->shared);
    lap_pte_free(&module->pte);
    for (size_t i = 0; i < module->files.count; i++) lap_file_unmap(&module->files.items[i]);
    free(module->files.items);
    free(module);
}

bool lap_is_module(const char *path) {
    lap_file file;
    if (!path || lap_file_map(path, &file, NULL) != LAP_OK) return false;
    bool is_module = lap_pte_has_magic((lap_region){file.data, file.size});
    lap_file_unmap(&file);
    return is_module;
}

const lap_method_info *lap_module_method(const lap_module *module, size_t index) {
    return index < module->pte.method_count ? &module->infos[index] : NULL;
}

uint64_t lap_module_shape_hash(const lap_module *module) {
    uint64_t hash = lap_hash(LAP_HASH_START, &module->weights, sizeof module->weights);
    for (size_t i = 0; i < module->files.count; i++)
        hash = lap_hash(hash, &module->files.items[i].size, sizeof(size_t));
    for (size_t m = 0; m < module->pte.method_count; m++) {
        const lap_method_info *info = &module->infos[m];
        for (size_t i = 0; i < info->input_count; i++)
            hash = lap_hash(hash, info->inputs[i].shape, (size_t)info->inputs[i].rank * sizeof(int64_t));
    }
    return hash;
}

lap_status lap_module_find(const lap_module *module, const char *name, const lap_pte_method **method,
                           lap_error *error) {
    const lap_pte *pte = &module->pte;
    *method = lap_pte_find_method(pte, name ? name : "forward");
    if (!*method && !name) *method = &pte->methods[0];
    if (*method || !name) return LAP_OK;
    char names[800] = "";
    for (size_t i = 0, length = 0; i < pte->method_count && length < sizeof names; i++)
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "",
                                   pte->methods[i].name);
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the program has no method '%.100s'; it has %s", name, names);
}
