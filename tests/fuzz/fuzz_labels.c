#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "pictures/labels.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lap_arena arena = {0};
    lap_labels labels;
    lap_error error;
    if (lap_labels_read(&arena, fuzz_write("labels", data, size), &labels, &error) == LAP_OK) {
        (void)lap_labels_fit(&labels, labels.count - 1, &error);
        // The names come from the file, so they cannot outgrow it.
        for (size_t i = 0; i < labels.count; i++)
            if (labels.names[i] && strlen(labels.names[i]) > size) abort();
    }
    lap_arena_free(&arena);
    return 0;
}
