#include "format/onnx/model.h"

#include <stdlib.h>
#include <string.h>

void lap_onnx_free(lap_onnx_model *model) {
    free((void *)model->external.items);
    *model = (lap_onnx_model){0};
}

const lap_onnx_attribute *lap_onnx_find_attribute(const lap_onnx_node *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

const lap_onnx_function *lap_onnx_find_function(const lap_onnx_model *model, const char *op) {
    for (size_t i = 0; i < model->function_count; i++)
        if (strcmp(model->functions[i].signature.op, op) == 0) return &model->functions[i];
    return NULL;
}

const char *lap_onnx_find_metadata(const lap_onnx_model *model, const char *key) {
    for (size_t i = 0; i < model->metadata_count; i++)
        if (strcmp(model->metadata[i].key, key) == 0) return model->metadata[i].value;
    return NULL;
}
