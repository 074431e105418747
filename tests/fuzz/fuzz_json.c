#include <stdlib.h>

#include "base/json.h"
#include "fuzz.h"

static void visit(const lap_json *value) {
    int64_t whole;
    lap_json_integer(value, INT64_MIN, INT64_MAX, &whole);
    if (value->kind == LAP_JSON_STRING && value->string[value->count] != 0) abort();
    for (size_t i = 0; value->kind == LAP_JSON_ARRAY && i < value->count; i++) visit(&value->items[i]);
    for (size_t i = 0; value->kind == LAP_JSON_OBJECT && i < value->count; i++) {
        if (value->members[i].key.kind != LAP_JSON_STRING) abort();
        visit(&value->members[i].value);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lap_arena arena = {0};
    const lap_json *root;
    if (lap_json_parse(&arena, data, size, &root, &(lap_error){0}) == LAP_OK) visit(root);
    lap_arena_free(&arena);
    return 0;
}
