#include "format/checks.h"

#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "os/file.h"

lap_status lap_new_tensors(lap_arena *arena, uint64_t count, lap_tensor **tensors, lap_error *error) {
    if (count > LAP_MAX_TENSORS) return LAP_DAMAGED(error, "it lists more than %d tensors", LAP_MAX_TENSORS);
    *tensors = LAP_NEW(arena, lap_tensor, (size_t)count);
    return *tensors ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_read_name(lap_arena *arena, const void *text, size_t length, const char **name,
                         lap_error *error) {
    if (length > LAP_MAX_NAME) return LAP_DAMAGED(error, "a name is longer than %d bytes", LAP_MAX_NAME);
    if (memchr(text, 0, length)) return LAP_DAMAGED(error, "a name holds a NUL");
    *name = lap_arena_text(arena, text, length);
    return *name ? LAP_OK : LAP_NO_MEMORY(error);
}

bool lap_is_leftover(const char *name) {
    static const char *const endings[] = {
        "inv_freq",   "rope.freqs",     "freqs_cos",   "freqs_sin",    "freqs_cis",     "cos_cached",
        "sin_cached", "attention.mask", "causal_mask", "masked_bias",  "position_ids",  ".k_cache",
        ".v_cache",   ".cache_k",       ".cache_v",    ".embed_scale", "._extra_state",
    };
    for (size_t i = 0; i < LAP_COUNT(endings); i++)
        if (lap_path_ends_with(name, endings[i])) return true;
    return false;
}

lap_status lap_check_shape(const lap_tensor *tensor, lap_error *error) {
    const lap_shape *shape = &tensor->shape;
    const lap_type_info *type = &lap_types[tensor->type];
    ptrdiff_t bound = sizeof(float);
    for (int i = 0; i < shape->rank; i++)
        if (shape->size[i] < 0 || !LAP_MUL(bound, LAP_MAX(shape->size[i], 1), &bound))
            return LAP_DAMAGED(error, "tensor '%s' has the impossible shape %s", tensor->name,
                               lap_shape_print(shape).text);
    int64_t row = shape->rank ? shape->size[shape->rank - 1] : 1;
    if (row % type->block_elements != 0)
        return LAP_DAMAGED(error, "tensor '%s' has rows of %" PRId64 ", but %s has blocks of %" PRIu32,
                           tensor->name, row, type->name, type->block_elements);
    return LAP_OK;
}

lap_status lap_check_range(uint64_t offset, uint64_t length, size_t size, lap_error *error) {
    int64_t end;
    if (!LAP_ADD(offset, length, &end)) return LAP_DAMAGED(error, "an offset is impossibly large");
    if ((uint64_t)end <= size) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_FORMAT,
                    "the file is truncated (it has %zu bytes and needs at least %" PRId64
                    "); download it again",
                    size, end);
}
