#include <stdlib.h>

#include "format/ptd.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lap_named_data named = {0};
    bool parsed = lap_ptd_parse((lap_region){data, size}, &named, &(lap_error){0}) == LAP_OK;
    for (size_t i = 0; parsed && i < named.count; i++) {
        const lap_named *entry = &named.items[i];
        size_t offset = (size_t)(entry->bytes.data - data);
        if (offset > size || entry->bytes.size > size - offset || lap_named_find(&named, entry->key) != entry)
            abort();
    }
    free(named.items);
    return 0;
}
