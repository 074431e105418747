#include "model/families/table.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"

// A row for each `lap_family_NAME`. Where families share a GGUF architecture, the first gets its files.
#define FAMILIES(ROW) \
    ROW(llama)        \
    ROW(mistral)      \
    ROW(qwen2)        \
    ROW(qwen3)        \
    ROW(gemma3)       \
    ROW(phi3)         \
    ROW(lfm2)

#define DECLARE(name) extern const lap_family lap_family_##name;
#define ADDRESS(name) &lap_family_##name,
FAMILIES(DECLARE)
static const lap_family *const families[] = {FAMILIES(ADDRESS)};

lap_status lap_family_find(const char *name, const lap_family **family, lap_error *error) {
    if (!name) return LAP_FAIL(error, LAP_ERROR_FORMAT, "the model's architecture is not named");
    char known[256] = "";
    for (size_t i = 0; i < LAP_COUNT(families); i++) {
        const lap_family *f = *family = families[i];
        if (!strcmp(name, f->model_type) || !strcmp(name, f->class_name) || !strcmp(name, f->architecture))
            return LAP_OK;
        size_t used = strlen(known);
        const char *separator = i == 0 ? "" : i + 1 < LAP_COUNT(families) ? ", " : " and ";
        snprintf(known + used, sizeof known - used, "%s%s", separator, f->name);
    }
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "the architecture '%.100s' is not supported; this version runs %s", name, known);
}

const lap_family *lap_family_of_params(void) {
    return &lap_family_llama;
}
