#include "model/settings/config.h"

#include <string.h>

lap_status lap_config_expect_activation(const lap_settings *s, const char *key, const char *expected) {
    const char *name = expected;
    LAP_TRY(lap_setting_text(&s->json, key, &name, s->error));
    if (strcmp(strcmp(name, "swish") == 0 ? "silu" : name, expected) == 0) return LAP_OK;
    return LAP_FAIL(s->error, LAP_ERROR_UNSUPPORTED, "the activation '%.100s' is not supported, only %s",
                    name, expected);
}

lap_status lap_config_read_layer_types(lap_settings *s, const char *name, lap_layer_kind kind) {
    const lap_json *list = lap_json_get(&s->json, "layer_types");
    int32_t count = s->config->layers;
    for (int32_t i = 0; list && i < count; i++) {
        const char *type = lap_json_string(lap_json_at(list, (size_t)i));
        if (!type || list->count != (uint32_t)count)
            return LAP_FAIL(s->error, LAP_ERROR_FORMAT, "layer_types must name each of the %d layers", count);
        bool full = strcmp(type, "full_attention") == 0;
        if (!full && !(name && strcmp(type, name) == 0))
            return LAP_FAIL(s->error, LAP_ERROR_UNSUPPORTED,
                            "layer_types has '%.100s', which this model cannot have", type);
        s->model->layers[i].kind = full ? LAP_LAYER_ATTENTION : kind;
    }
    return LAP_OK;
}

lap_status lap_config_read_window(lap_settings *s, int32_t first, int32_t period) {
    int32_t *window = &s->config->window;
    LAP_TRY(lap_setting_count(&s->json, "sliding_window", LAP_MAX_TRAINED_CONTEXT, window, s->error));
    lap_settings_slide(s, first, period);
    return lap_config_read_layer_types(s, *window ? "sliding_attention" : NULL, LAP_LAYER_SLIDING);
}

lap_status lap_config_read_late_window(lap_settings *s) {
    bool used = false;
    int32_t first = 0;
    LAP_TRY(lap_setting_flag(&s->json, "use_sliding_window", &used, s->error));
    if (!used) return lap_config_read_layer_types(s, NULL, LAP_LAYER_ATTENTION);
    LAP_TRY(lap_setting_count(&s->json, "max_window_layers", LAP_MAX_LAYERS, &first, s->error));
    return lap_config_read_window(s, first, 0);
}

// A model that was converted from another family may have kept a window as long as its context.
lap_status lap_config_refuse_window(const lap_settings *s) {
    const lap_json *window = lap_json_get(&s->json, "sliding_window");
    int64_t size;
    if (lap_json_integer(window, s->config->trained_context, INT32_MAX, &size)) return LAP_OK;
    return lap_settings_refuse(&s->json, (const char *const[]){"sliding_window", NULL}, s->error);
}
