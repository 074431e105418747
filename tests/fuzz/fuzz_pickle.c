#include "format/pickle.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const allowed[] = {"collections.OrderedDict", NULL};
    lap_arena arena = {0};
    const lap_pickle *root;
    lap_cursor in = lap_cursor_at(data, size, 0);
    lap_pickle_parse(&arena, &in, allowed, &root, &(lap_error){0});
    lap_arena_free(&arena);
    return 0;
}
