#include "hub/model_files.h"

#include <string.h>

#include "lapilli/module.h"
#include "os/file.h"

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

bool lap_is_program_name(const char *file) {
    for (size_t i = 0; lap_module_ending(i); i++)
        if (lap_path_ends_with(file, lap_module_ending(i))) return true;
    return false;
}

bool lap_is_listed(const char *const *names, const char *name) {
    while (*names && strcmp(*names, name) != 0) names++;
    return *names != NULL;
}
