// Opens a whole model. The input is a GGUF file, or JSON, a NUL and a weights file. The JSON serves as every
// JSON file of the model, its index of shards included.
#include <math.h>
#include <string.h>

#include "format/gguf.h"
#include "format/zip.h"
#include "model/weights.h"
#include "tensors.h"

static const char *write_model(const uint8_t *data, size_t size) {
    const uint8_t *nul = memchr(data, 0, size);
    if (!nul || lap_is_gguf(data, size)) return fuzz_write("model.gguf", data, size);
    size_t json_size = (size_t)(nul - data), weights_size = size - json_size - 1;
    if (lap_is_zip(nul + 1, weights_size)) {
        fuzz_write("params.json", data, json_size);
        return fuzz_write("consolidated.00.pth", nul + 1, weights_size);
    }
    fuzz_write("config.json", data, json_size);
    fuzz_write("model.safetensors", nul + 1, weights_size);
    return fuzz_write("model.safetensors.index.json", data, json_size);
}

// The promises of model/weights.h.
static bool is_sound(const lap_model *model, const lap_weight *weight) {
    const lap_tensor *tensor = &weight->tensor;
    bool within = !tensor->mapped;
    for (size_t i = 0; i < model->files.count; i++)
        within |= fuzz_lies_within(tensor, model->files.items[i].data, model->files.items[i].size);
    return within && lap_shape_equal(&tensor->shape, &weight->shape) &&
           (lap_weight_is_matrix(weight) || tensor->type == LAP_F32) &&
           (uintptr_t)tensor->data % (tensor->type == LAP_F32 ? 4 : 2) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lap_model *model;
    const uint8_t *nul = lap_is_gguf(data, size) ? NULL : memchr(data, 0, size);
    size_t settings_size = nul ? (size_t)(nul - data) : size;
    bool refused = lap_model_check_settings(data, settings_size, &(lap_error){0}) != LAP_OK;
    if (!nul && size) refused |= lap_model_check_settings(data, data[size - 1] * size / 256, NULL) != LAP_OK;
    if (lap_model_open(write_model(data, size), &model, &(lap_error){0}) != LAP_OK) return 0;
    if (refused && !(nul && lap_is_zip(nul + 1, size - settings_size - 1))) abort(); // what opens must pass
    for (size_t i = 0; i < model->weight_count; i++)
        if (!is_sound(model, &model->weights[i])) abort();
    for (int32_t i = 0; i < model->config.rope.size / 2; i++)
        if (!isfinite(lap_rope_frequency(&model->config.rope, i, model->config.trained_context))) abort();
    lap_model_close(model);
    return 0;
}
