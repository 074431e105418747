#include "model/weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/family.h"

void lap_declare(lap_declarer *d, lap_weight_names names, lap_shape shape, unsigned flags) {
    lap_weight weight = {.names = names, .layer = d->layer, .flags = flags, .shape = shape};
    if (!LAP_PUSH(&d->weights, weight)) d->failed = true;
}

void lap_declare_bias(lap_declarer *d, const char *matrix, lap_biases biases) {
    if (biases == LAP_BIASES_NONE) return;
    unsigned flags = LAP_WEIGHT_BIAS | (biases == LAP_BIASES_OPTIONAL ? LAP_WEIGHT_OPTIONAL : 0);
    for (size_t i = d->weights.count; i-- > 0;) {
        lap_weight found = d->weights.items[i];
        if (!lap_weight_is(&found, matrix)) continue;
        lap_declare(d, found.names, LAP_SHAPE(found.shape.size[0]), found.flags | flags);
        return;
    }
}

lap_status lap_weights_declare(lap_model *model, lap_error *error) {
    const lap_family *family = model->config.family;
    lap_declarer d = {.model = model, .config = &model->config, .layer = -1};
    family->declare_model(&d);
    for (d.layer = 0; d.layer < model->config.layers; d.layer++) family->declare_layer(&d);
    model->weights = d.failed ? NULL : LAP_NEW(&model->arena, lap_weight, d.weights.count);
    model->weight_count = model->weights ? d.weights.count : 0;
    for (size_t i = 0; i < model->weight_count; i++) model->weights[i] = d.weights.items[i];
    free(d.weights.items);
    return model->weights ? LAP_OK : LAP_NO_MEMORY(error);
}

static bool matches(const lap_weight *weight, const char *name, unsigned bias) {
    return (weight->flags & LAP_WEIGHT_BIAS) == bias && strcmp(weight->names.gguf, name) == 0;
}

// A binary search finds the layer's first weight.
static const lap_weight *find(const lap_model *model, int32_t layer, const char *name, unsigned bias) {
    size_t first = 0;
    for (size_t end = model->weight_count; first < end;) {
        size_t middle = (first + end) / 2;
        if (model->weights[middle].layer < layer)
            first = middle + 1;
        else
            end = middle;
    }
    for (size_t i = first; i < model->weight_count && model->weights[i].layer == layer; i++)
        if (matches(&model->weights[i], name, bias)) return &model->weights[i];
    return NULL;
}

const lap_weight *lap_weight_find(const lap_model *model, int32_t layer, const char *name) {
    return find(model, layer, name, 0);
}

const lap_weight *lap_weight_find_bias(const lap_model *model, int32_t layer, const char *matrix) {
    return find(model, layer, matrix, LAP_WEIGHT_BIAS);
}

bool lap_weight_is(const lap_weight *weight, const char *name) {
    return matches(weight, name, 0);
}

bool lap_weight_is_matrix(const lap_weight *weight) {
    return weight->shape.rank > 1 && !(weight->flags & LAP_WEIGHT_FILTER);
}

lap_weight_name lap_weight_name_in(const lap_weight *weight, lap_source_kind kind) {
    const struct {
        const char *layers, *name;
    } spelled[] = {[LAP_SOURCE_GGUF] = {"blk", weight->names.gguf},
                   [LAP_SOURCE_HUGGING_FACE] = {"model.layers", weight->names.hugging_face},
                   [LAP_SOURCE_META] = {"layers", weight->names.meta}};
    const char *suffix = weight->flags & LAP_WEIGHT_BIAS ? "bias" : "weight";
    lap_weight_name name;
    if (weight->layer < 0)
        snprintf(name.text, sizeof name.text, "%s.%s", spelled[kind].name, suffix);
    else
        snprintf(name.text, sizeof name.text, "%s.%d.%s.%s", spelled[kind].layers, weight->layer,
                 spelled[kind].name, suffix);
    return name;
}
