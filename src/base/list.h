// Growing arrays. A zeroed list is empty; free(list.items) ends it.
#ifndef LAP_BASE_LIST_H
#define LAP_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define LAP_LIST(type)          \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

// Both are false, and leave the list as it was, if memory runs out.
#define LAP_RESERVE(list, more)                                              \
    lap_list_reserve(&(list)->items, &(list)->capacity, (list)->count, more, \
                     sizeof(__typeof__(*(list)->items)))
#define LAP_PUSH(list, ...) (LAP_RESERVE(list, 1) && ((list)->items[(list)->count++] = (__VA_ARGS__), true))

bool lap_list_reserve(void *items_pointer, size_t *capacity, size_t count, size_t more, size_t item_size);

typedef LAP_LIST(char) lap_bytes;

bool lap_bytes_append(lap_bytes *bytes, const void *data, size_t length);

#endif
