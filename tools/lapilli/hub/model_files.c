#include "hub/model_files.h"

#include <string.h>

const char *const lap_settings_files[] = {
    "config.json",
    "params.json",
    "generation_config.json",
    "preprocessor_config.json",
    "adapter_config.json",
    "added_tokens.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    NULL,
};
const char *const lap_tokenizer_files[] = {"tokenizer.json", "tokenizer.model", "tokenizer.bin", NULL};

bool lap_is_listed(const char *const *names, const char *name) {
    while (*names && strcmp(*names, name) != 0) names++;
    return *names != NULL;
}
