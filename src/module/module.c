#include "module/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/hash.h"
#include "base/options.h"
#include "format/programs.h"
#include "import/formats.h"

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

static const int *order_of(const lap_declaration *value) {
    static const int row_major[LAP_MAX_RANK] = {0, 1, 2, 3, 4, 5};
    if (value->kind != LAP_ARG_TYPED) return NULL;
    return value->order ? value->order : row_major;
}

// A method as the public API shows it.
static lap_status describe(lap_arena *arena, const lap_method *method, lap_method_info *info,
                           lap_error *error) {
    size_t count = method->input_count;
    lap_array *inputs = LAP_NEW(arena, lap_array, count);
    const int **orders = LAP_NEW(arena, const int *, count + method->output_count);
    lap_annotation *annotations = LAP_NEW(arena, lap_annotation, count + method->output_count);
    uint32_t *open_axes = LAP_NEW(arena, uint32_t, count);
    if (!inputs || !orders || !annotations || !open_axes) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const lap_declaration *input = &method->inputs[i];
        const int64_t *sizes = input->kind == LAP_ARG_TYPED ? input->shape.size : NULL;
        inputs[i] = (lap_array){input->dtype, input->shape.rank, sizes, NULL};
        orders[i] = order_of(input);
        annotations[i] = input->annotation;
        open_axes[i] = input->open_axes;
    }
    for (size_t i = 0; i < method->output_count; i++) {
        orders[count + i] = order_of(&method->outputs[i]);
        annotations[count + i] = method->outputs[i].annotation;
    }
    *info = (lap_method_info){method->name, inputs,         count,       method->output_count,
                              orders,       orders + count, annotations, annotations + count,
                              open_axes};
    return LAP_OK;
}

static lap_status load(lap_module *module, const lap_program_format *format, const char *path,
                       lap_assets assets, const lap_module_options *options, lap_error *error) {
    lap_module_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    LAP_TRY(lap_module_set_weights(module, own.weights, error));
    if (!format) LAP_TRY(lap_find_program_format((lap_location){path, assets.items}, &format, error));
    lap_program_file *file = &module->file;
    LAP_TRY(lap_program_file_open(format, path, assets, own.data_paths, file, error));
    module->infos = LAP_NEW(&file->arena, lap_method_info, file->method_count);
    if (!module->infos) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < file->method_count; i++)
        LAP_TRY(describe(&file->arena, &file->methods[i], &module->infos[i], error));
    for (const char *const *shape = own.shapes; shape && *shape; shape++)
        LAP_TRY(lap_module_set_shape(module, *shape, error));
    return LAP_OK;
}

lap_status lap_module_open(const char *path, const lap_module_options *options, lap_module **module,
                           lap_error *error) {
    return lap_module_open_as(NULL, path, (lap_assets){0}, options, module, error);
}

lap_status lap_module_open_assets(const lap_asset *assets, size_t count, const lap_module_options *options,
                                  lap_module **module, lap_error *error) {
    *module = NULL;
    LAP_TRY(lap_assets_check((lap_assets){assets, count}, error));
    return lap_module_open_as(NULL, assets->name, (lap_assets){assets, count}, options, module, error);
}

lap_status lap_module_open_as(const lap_program_format *format, const char *path, lap_assets assets,
                              const lap_module_options *options, lap_module **module, lap_error *error) {
    *module = NULL;
    if (!path) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the path is NULL");
    lap_module *opened = calloc(1, sizeof *opened);
    if (!opened) return LAP_NO_MEMORY(error);
    opened->shared = lap_resource_create_root();
    lap_status status =
        opened->shared ? load(opened, format, path, assets, options, error) : LAP_NO_MEMORY(error);
    if (status == LAP_OK)
        *module = opened;
    else
        lap_module_close(opened);
    return status;
}

void lap_module_close(lap_module *module) {
    if (!module) return;
    lap_resource_release(module->shared);
    lap_program_file_close(&module->file);
    free(module);
}

bool lap_is_module(const char *path) {
    lap_file file;
    if (!path || lap_file_map(path, &file, NULL) != LAP_OK) return false;
    bool is_module = lap_program_by_magic((lap_region){file.data, file.size}) != LAP_NO_PROGRAM;
    lap_file_unmap(&file);
    return is_module;
}

const char *lap_module_ending(size_t index) {
    return lap_program_ending(index);
}

lap_status lap_module_list_data(const char *path, lap_name_visitor *visit, void *user, lap_error *error) {
    if (!path || !visit) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the path or the visitor is NULL");
    const lap_program_format *format;
    LAP_TRY(lap_find_program_format((lap_location){path, NULL}, &format, error));
    if (!format->list_data) return LAP_OK;
    lap_file file;
    LAP_TRY(lap_file_map(path, &file, error));
    lap_status status = format->list_data(&file, visit, user, error);
    lap_file_unmap(&file);
    if (status != LAP_OK) lap_error_prefix(error, "%s", path);
    return status;
}

const lap_method_info *lap_module_method(const lap_module *module, size_t index) {
    return index < module->file.method_count ? &module->infos[index] : NULL;
}

uint64_t lap_module_shape_hash(const lap_module *module) {
    uint64_t hash = lap_hash(LAP_HASH_START, &module->weights, sizeof module->weights);
    for (size_t i = 0; i < module->file.files.count; i++)
        hash = lap_hash(hash, &module->file.files.items[i].size, sizeof(size_t));
    for (size_t m = 0; m < module->file.method_count; m++) {
        const lap_method_info *info = &module->infos[m];
        for (size_t i = 0; i < info->input_count; i++)
            hash = lap_hash(hash, info->inputs[i].shape, (size_t)info->inputs[i].rank * sizeof(int64_t));
    }
    return hash;
}

lap_status lap_module_find(const lap_module *module, const char *name, const lap_method **method,
                           lap_error *error) {
    const lap_program_file *file = &module->file;
    for (size_t i = 0; i < file->method_count; i++) {
        *method = &file->methods[i];
        if (strcmp((*method)->name, name ? name : "forward") == 0) return LAP_OK;
    }
    *method = name ? NULL : &file->methods[0];
    if (!name) return LAP_OK;
    char names[800] = "";
    for (size_t i = 0, length = 0; i < file->method_count && length < sizeof names; i++)
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "",
                                   file->methods[i].name);
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the program has no method '%.100s'; it has %s", name, names);
}
