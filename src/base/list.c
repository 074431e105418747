#include "base/list.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

bool lap_list_reserve(void *items_pointer, size_t *capacity, size_t count, size_t more, size_t item_size) {
    if (more <= *capacity - count) return true;
    size_t wanted, bytes;
    if (!LAP_ADD(count, LAP_MAX(more, count / 2 + 8), &wanted) || !LAP_MUL(wanted, item_size, &bytes))
        return false;
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = realloc(items, bytes);
    if (!items) return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return true;
}

bool lap_bytes_append(lap_bytes *bytes, const void *data, size_t length) {
    if (!LAP_RESERVE(bytes, length)) return false;
    if (length) memcpy(bytes->items + bytes->count, data, length);
    bytes->count += length;
    return true;
}
