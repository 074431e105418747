#include "pictures/config.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"

#define UNREAD(error, key) LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "its %s cannot be followed", key)

enum { CONVNEXT_STRETCHES_FROM = 384 };

static bool is_on(const lap_json *root, const char *key, bool otherwise) {
    const lap_json *value = lap_json_get(root, key);
    return lap_json_is(value, LAP_JSON_BOOL) ? value->boolean : otherwise;
}

// These leave the result as it is if the value is absent.
static lap_status read_fraction(const lap_json *root, const char *key, double least, double *fraction,
                                lap_error *error) {
    const lap_json *value = lap_json_get(root, key);
    if (!value) return LAP_OK;
    if (value->kind != LAP_JSON_NUMBER || value->number < least || value->number > 1)
        return UNREAD(error, key);
    *fraction = value->number;
    return LAP_OK;
}

static lap_status read_side(const lap_json *value, const char *key, int *side, lap_error *error) {
    int64_t number = *side;
    if (value && !lap_json_integer(value, 1, LAP_MAX_INPUT_SIDE, &number)) return UNREAD(error, key);
    *side = (int)number;
    return LAP_OK;
}

// One number, or one for each channel.
static lap_status read_channels(const lap_json *root, const char *key, double unit, double least,
                                double values[LAP_RGB], lap_error *error) {
    const lap_json *list = lap_json_get(root, key);
    for (size_t c = 0; list && c < LAP_RGB; c++) {
        const lap_json *value =
            list->kind == LAP_JSON_ARRAY ? lap_json_at(list, list->count == 1 ? 0 : c) : list;
        if (!lap_json_is(value, LAP_JSON_NUMBER) || !isfinite(value->number * unit) || value->number <= least)
            return UNREAD(error, key);
        values[c] = value->number * unit;
    }
    return LAP_OK;
}

static lap_status read_timm(const lap_json *root, lap_preprocessing *p, lap_error *error) {
    const lap_json *size = lap_json_get(root, "input_size");
    const char *filter = lap_json_string(lap_json_get(root, "interpolation")),
               *mode = lap_json_string(lap_json_get(root, "crop_mode"));
    lap_resizing *r = &p->resizing;
    *r = (lap_resizing){.crop = 0.875};
    while (lap_filter_names[r->filter] &&
           strcmp(lap_filter_names[r->filter], filter ? filter : "bicubic") != 0)
        r->filter++;
    if (!lap_filter_names[r->filter]) return UNREAD(error, "interpolation");
    r->fit = mode && strcmp(mode, "squash") == 0 ? LAP_FIT_STRETCH : LAP_FIT_CROP;
    if (mode && r->fit == LAP_FIT_CROP && strcmp(mode, "center") != 0) return UNREAD(error, "crop_mode");
    LAP_TRY(read_side(lap_json_at(size, 1), "input_size", &r->height, error));
    LAP_TRY(read_side(lap_json_at(size, 2), "input_size", &r->width, error));
    LAP_TRY(read_fraction(root, "crop_pct", 0.1, &r->crop, error));
    p->normalization = lap_imagenet_normalization;
    LAP_TRY(read_channels(root, "mean", UINT8_MAX, -INFINITY, p->normalization.mean, error));
    return read_channels(root, "std", UINT8_MAX, 0, p->normalization.deviation, error);
}

// A number stands for a square.
static lap_status read_size(const lap_json *root, const char *key, int *width, int *height,
                            lap_error *error) {
    const lap_json *size = lap_json_get(root, key), *side = size;
    if (lap_json_is(size, LAP_JSON_OBJECT)) side = lap_json_get(size, "shortest_edge");
    LAP_TRY(read_side(side ? side : lap_json_get(size, "width"), key, width, error));
    LAP_TRY(read_side(side ? side : lap_json_get(size, "height"), key, height, error));
    return *width && *height ? LAP_OK : UNREAD(error, key);
}

static bool is_processor(const lap_json *root, const char *family) {
    const char *type = lap_json_string(lap_json_get(root, "image_processor_type"));
    if (!type) type = lap_json_string(lap_json_get(root, "feature_extractor_type"));
    return type && strncmp(type, family, strlen(family)) == 0;
}

// In older files the size is a number, which each processor reads in its own way.
static bool keeps_aspect(const lap_json *root) {
    static const char *const families[] = {"Bit", "CLIP", "ConvNext", "Levit", "Mobile", "PoolFormer"};
    const lap_json *size = lap_json_get(root, "size");
    for (size_t i = 0; lap_json_is(size, LAP_JSON_NUMBER) && i < LAP_COUNT(families); i++)
        if (is_processor(root, families[i])) return true;
    return lap_json_get(size, "shortest_edge") != NULL;
}

static lap_status read_resizing(const lap_json *root, lap_resizing *r, lap_error *error) {
    const bool convnext = is_processor(root, "ConvNext"), levit = is_processor(root, "Levit");
    const lap_json *resample = lap_json_get(root, "resample");
    int64_t filter = convnext ? LAP_FILTER_BICUBIC : LAP_FILTER_BILINEAR;
    if (resample && !lap_json_integer(resample, 0, LAP_FILTER_BICUBIC, &filter))
        return UNREAD(error, "resample");
    if (!is_on(root, "do_resize", true)) return UNREAD(error, "do_resize");
    *r = (lap_resizing){.fit = keeps_aspect(root) ? LAP_FIT_CROP : LAP_FIT_STRETCH,
                        .crop = convnext || levit ? 0.875 : 1,
                        .rounds_down = true,
                        .filter = (lap_resize_filter)filter};
    LAP_TRY(read_size(root, "size", &r->width, &r->height, error));
    LAP_TRY(read_fraction(root, "crop_pct", 0.1, &r->crop, error));
    if (convnext && r->width >= CONVNEXT_STRETCHES_FROM) {
        r->fit = LAP_FIT_STRETCH, r->crop = 1;
    } else if (lap_json_get(root, "crop_size") && is_on(root, "do_center_crop", true)) {
        const int scaled = r->width;
        LAP_TRY(read_size(root, "crop_size", &r->width, &r->height, error));
        r->crop *= (double)r->width / scaled;
        if (r->crop > 1 || r->crop < 0.1) return UNREAD(error, "crop_size");
    } else if (r->fit == LAP_FIT_CROP && r->crop == 1) {
        r->fit = LAP_FIT_STRETCH; // nothing is to be cut off, and the input has one shape
    }
    return LAP_OK;
}

static lap_status read_processor(const lap_json *root, lap_preprocessing *p, lap_error *error) {
    double factor = 1.0 / UINT8_MAX;
    if (is_on(root, "rescale_offset", false)) return UNREAD(error, "rescale_offset");
    LAP_TRY(read_resizing(root, &p->resizing, error));
    LAP_TRY(read_fraction(root, "rescale_factor", 1e-6, &factor, error));
    const double unit = is_on(root, "do_rescale", true) ? 1 / factor : 1;
    lap_normalization *n = &p->normalization;
    *n = lap_uniform_normalization(0, unit);
    p->bgr = is_on(root, "do_flip_channel_order", false);
    if (is_on(root, "do_normalize", !is_processor(root, "MobileViT"))) {
        *n = lap_uniform_normalization(unit / 2, unit / 2);
        LAP_TRY(read_channels(root, "image_mean", unit, -INFINITY, n->mean, error));
        LAP_TRY(read_channels(root, "image_std", unit, 0, n->deviation, error));
    }
    if (!is_on(root, "include_top", false)) return LAP_OK;
    double again[LAP_RGB] = {0.5, 0.5, 0.5}; // EfficientNet's divides a second time
    LAP_TRY(read_channels(root, "image_std", 1, 0, again, error));
    for (int c = 0; c < LAP_RGB; c++) n->deviation[c] *= again[c];
    return LAP_OK;
}

static lap_status take_processor(lap_arena *arena, const lap_json *root, const char *path,
                                 lap_picture_config *config, lap_error *error) {
    (void)arena;
    config->preprocessing.resizing_source = config->preprocessing.normalization_source = lap_path_name(path);
    return read_processor(root, &config->preprocessing, error);
}

static lap_status take_config(lap_arena *arena, const lap_json *root, const char *path,
                              lap_picture_config *config, lap_error *error) {
    const lap_json *timm = lap_json_get(root, "pretrained_cfg"), *labels = lap_json_get(root, "id2label");
    const char *problem = lap_json_string(lap_json_get(root, "problem_type"));
    config->multi_label = problem && strcmp(problem, "multi_label_classification") == 0;
    if (!labels) labels = lap_json_get(root, "label_names");
    config->labels.source = path;
    if (labels) LAP_TRY(lap_labels_from_json(arena, labels, &config->labels, error));
    if (!timm) return LAP_OK;
    config->preprocessing.resizing_source = config->preprocessing.normalization_source = lap_path_name(path);
    return read_timm(timm, &config->preprocessing, error);
}

bool lap_is_export_folder(const char *folder) {
    return strcmp(lap_path_name(folder), LAP_EXPORT_FOLDER) == 0;
}

lap_status lap_picture_config_read(lap_arena *arena, const char *model, lap_picture_config *config,
                                   lap_error *error) {
    static const struct {
        const char *name;
        __typeof__(take_config) *take;
    } files[] = {{"config.json", take_config}, {"preprocessor_config.json", take_processor}};
    const char *folder = lap_path_folder(arena, model);
    *config = (lap_picture_config){0};
    if (!folder) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < LAP_COUNT(files); i++) {
        const char *path = lap_path_join(arena, folder, files[i].name);
        if (path && !lap_path_is_file(path) && lap_is_export_folder(folder))
            path = lap_arena_format(arena, "%s/../%s", folder, files[i].name);
        if (!path) return LAP_NO_MEMORY(error);
        if (!lap_path_is_file(path)) continue;
        const lap_json *root;
        LAP_TRY(lap_json_read(arena, path, &root, error));
        const lap_status status = files[i].take(arena, root, path, config, error);
        if (status != LAP_OK) return lap_error_prefix(error, "%s", path), status;
    }
    return LAP_OK;
}
