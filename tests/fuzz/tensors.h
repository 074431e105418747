// What the targets for tensor files share.
#ifndef LAP_TESTS_FUZZ_TENSORS_H
#define LAP_TESTS_FUZZ_TENSORS_H

#include <stdlib.h>

#include "format/checks.h"
#include "fuzz.h"

static inline bool fuzz_lies_within(const lap_tensor *tensor, const uint8_t *data, size_t size) {
    size_t offset = (uintptr_t)tensor->data - (uintptr_t)data;
    return offset <= size && lap_tensor_bytes(tensor) <= size - offset;
}

static inline int fuzz_parser(lap_tensor_parser *parse, const uint8_t *data, size_t size) {
    lap_arena arena = {0};
    lap_tensor_table table;
    if (parse(&arena, data, size, &table, &(lap_error){0}) != LAP_OK) table.count = 0;
    for (size_t i = 0; i < table.count; i++)
        if (!table.items[i].name || !fuzz_lies_within(&table.items[i], data, size)) abort();
    lap_arena_free(&arena);
    return 0;
}

#endif
