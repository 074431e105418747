// dump_model MODEL [DATA_FILE]: prints what lap_model_open read as JSON, and writes the weights' bytes one
// after another. Weights have their Hugging Face names.
#include <inttypes.h>
#include <stdio.h>

#include "model/weights.h"

static void print_config(const lap_config *c) {
    printf("\"layers\": %d, \"width\": %d, \"hidden\": %d, \"heads\": %d, \"kv_heads\": %d, \"head_size\": "
           "%d,\n",
           c->layers, c->width, c->hidden, c->heads, c->kv_heads, c->head_size);
    printf("\"vocabulary\": %d, \"context\": %d, \"epsilon\": %.17g, \"pairs\": \"%s\",\n\"frequencies\": [",
           c->vocabulary, c->trained_context, c->norm_epsilon,
           c->rope_pairs == LAP_PAIRS_HALVES ? "halves" : "adjacent");
    for (int32_t i = 0; i < c->rope.size / 2; i++)
        printf("%s%.17g", i ? ", " : "", lap_rope_frequency(&c->rope, i, 1));
    printf("],\n");
}

static void print_info(const lap_model_info *info) {
    printf("\"name\": \"%s\", \"format\": \"%s\", \"parameters\": %" PRIu64 ", \"stop_tokens\": [",
           info->name, info->format, info->parameters);
    for (size_t i = 0; i < info->stop_token_count; i++) printf("%s%d", i ? ", " : "", info->stop_tokens[i]);
    const lap_sampling_defaults *s = &info->sampling;
    printf("],\n\"sampling\": {\"temperature\": %g, \"top_k\": %d, \"top_p\": %g, \"min_p\": %g, "
           "\"repetition_penalty\": %g},\n",
           s->temperature, s->top_k, s->top_p, s->min_p, s->repeat_penalty);
}

static void print_weights(const lap_model *model, FILE *data) {
    printf("\"tied\": %s, \"weights\": {", model->tied ? "true" : "false");
    for (size_t i = 0; i < model->weight_count; i++) {
        const lap_tensor *tensor = &model->weights[i].tensor;
        lap_weight_name name = lap_weight_name_in(&model->weights[i], LAP_SOURCE_HUGGING_FACE);
        printf("%s\n\"%s\": {\"type\": \"%s\", \"shape\": %s, \"bytes\": %zu, \"mapped\": %s, \"address\": "
               "%" PRIuPTR "}",
               i ? "," : "", name.text, lap_types[tensor->type].name, lap_shape_print(&tensor->shape).text,
               lap_tensor_bytes(tensor), tensor->mapped ? "true" : "false", (uintptr_t)tensor->data);
        if (data) fwrite(tensor->data, 1, lap_tensor_bytes(tensor), data);
    }
    printf("}");
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    lap_model *model;
    lap_error error;
    if (lap_model_open(argv[1], &model, &error) != LAP_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    FILE *data = argc > 2 ? fopen(argv[2], "wb") : NULL;
    printf("{");
    print_config(&model->config);
    print_info(lap_model_describe(model));
    print_weights(model, data);
    printf("}\n");
    lap_model_close(model);
    return data && fclose(data) != 0;
}
