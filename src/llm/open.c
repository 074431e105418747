// Opens either kind of model: a checkpoint's weights, or an ExecuTorch program.
#include <stdlib.h>

#include "base/options.h"
#include "llm/checkpoint.h"
#include "llm/exported.h"
#include "model/load/checkpoint.h"

static lap_status load(lap_language_model *model, const char *path, lap_assets assets,
                       const lap_model_options *options, lap_error *error) {
    lap_model_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    lap_source source;
    LAP_TRY(path ? lap_locate(&model->base.arena, path, &source, error)
                 : lap_locate_assets(assets, &source, error));
    if (!path) path = source.weights;
    if (source.kind == LAP_SOURCE_PROGRAM) return lap_exported_open(model, &source, &own, error);
    if ((own.data_paths && own.data_paths[0]) || own.weights || own.method)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "%s is no program, so it takes no data files, method or type of weights; "
                        "`lapilli export` converts its weights",
                        path);
    LAP_TRY(lap_checkpoint_load(&model->base, path, source, error));
    lap_checkpoint_make_source(model);
    model->source.shared = lap_resource_create_root();
    return model->source.shared ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status open_model(const char *path, lap_assets assets, const lap_model_options *options,
                             lap_model **model, lap_error *error) {
    if (model) *model = NULL;
    if (!model || (!path && !assets.count))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "opening a model needs a path or assets, and a place for the model");
    lap_language_model *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    lap_status status = load(made, path, assets, options, error);
    if (status == LAP_OK)
        *model = &made->base;
    else
        lap_model_close(&made->base);
    return status;
}

lap_status lap_model_open_with(const char *path, const lap_model_options *options, lap_model **model,
                               lap_error *error) {
    return open_model(path, (lap_assets){0}, options, model, error);
}

lap_status lap_model_open_assets(const lap_asset *assets, size_t count, const lap_model_options *options,
                                 lap_model **model, lap_error *error) {
    return open_model(NULL, (lap_assets){assets, count}, options, model, error);
}

lap_status lap_model_open(const char *path, lap_model **model, lap_error *error) {
    return lap_model_open_with(path, NULL, model, error);
}

void lap_model_close(lap_model *model) {
    if (!model) return;
    lap_resource_release(((lap_language_model *)model)->source.shared);
    lap_exported_close(((lap_language_model *)model)->exported);
    for (size_t i = 0; i < model->files.count; i++) lap_file_unmap(&model->files.items[i]);
    free(model->files.items);
    lap_arena_free(&model->arena);
    free(model);
}

const lap_model_info *lap_model_describe(const lap_model *model) {
    return &model->info;
}

lap_status lap_model_check_files(const lap_model *model, lap_error *error) {
    if (!model) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the model is NULL");
    const lap_graph_source *source = &((const lap_language_model *)model)->source;
    return lap_files_check(source->files, source->file_count, error);
}
