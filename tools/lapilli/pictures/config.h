// What the files beside a model say about its pictures: transformers' preprocessor_config.json and
// config.json, or timm's config.json.
#ifndef LAP_CLI_PICTURES_CONFIG_H
#define LAP_CLI_PICTURES_CONFIG_H

#include "pictures/labels.h"
#include "pictures/preprocessing.h"

// Only the parts that have a source were found.
typedef struct lap_picture_config {
    lap_preprocessing preprocessing;
    lap_labels labels;
    bool multi_label;
} lap_picture_config;

// Repositories keep their ONNX files in a folder below the settings.
#define LAP_EXPORT_FOLDER "onnx"
bool lap_is_export_folder(const char *folder);

lap_status lap_picture_config_read(lap_arena *arena, const char *model, lap_picture_config *config,
                                   lap_error *error);

#endif
