#include "format/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/cursor.h"

enum { MAX_HEADER_MIB = 16, MAX_SHARDS = 1024 };

static const char *const type_names[] = {
    [LAP_F32] = "F32", [LAP_F16] = "F16", [LAP_BF16] = "BF16", [LAP_I32] = "I32"};

static lap_status set_type(lap_tensor *tensor, const char *name, lap_error *error) {
    if (!name) return LAP_DAMAGED(error, "tensor '%s' has no dtype", tensor->name);
    for (tensor->type = 0; tensor->type < LAP_COUNT(type_names); tensor->type++)
        if (strcmp(name, type_names[tensor->type]) == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "tensor '%s' has type %.40s, which is not supported; use F32, F16 or BF16 weights",
                    tensor->name, name);
}

// How many sizes the list holds, or -1 if it is anything but a list of at most `limit` of them.
static int read_sizes(const lap_json *list, int64_t *sizes, size_t limit) {
    if (!lap_json_is(list, LAP_JSON_ARRAY) || list->count > limit) return -1;
    for (size_t i = 0; i < list->count; i++)
        if (!lap_json_integer(&list->items[i], 0, INT64_MAX, &sizes[i])) return -1;
    return (int)list->count;
}

// `body` stands at the end of the header, from where offsets count.
static lap_status read_tensor(const lap_json *entry, const lap_cursor *body, lap_tensor *tensor,
                              lap_error *error) {
    LAP_TRY(set_type(tensor, lap_json_string(lap_json_get(entry, "dtype")), error));
    int64_t range[2];
    tensor->shape.rank = read_sizes(lap_json_get(entry, "shape"), tensor->shape.size, LAP_MAX_RANK);
    if (tensor->shape.rank < 0 || read_sizes(lap_json_get(entry, "data_offsets"), range, 2) != 2)
        return LAP_DAMAGED(error, "tensor '%s' has no valid shape and data_offsets", tensor->name);
    LAP_TRY(lap_check_shape(tensor, error));
    if (range[1] - range[0] != (int64_t)lap_tensor_bytes(tensor))
        return LAP_DAMAGED(error, "the data of tensor '%s' is not the size of its shape", tensor->name);
    LAP_TRY(lap_check_range(body->at, (uint64_t)range[1], body->size, error));
    tensor->data = body->data + body->at + range[0];
    return LAP_OK;
}

static lap_status read_table(lap_arena *arena, const lap_json *header, const lap_cursor *body,
                             lap_tensor_table *table, lap_error *error) {
    lap_tensor *tensors;
    LAP_TRY(lap_new_tensors(arena, header->count, &tensors, error));
    *table = (lap_tensor_table){tensors, 0};
    for (size_t i = 0; i < header->count; i++) {
        const lap_json_member *member = &header->members[i];
        if (strcmp(member->key.string, "__metadata__") == 0 || lap_is_leftover(member->key.string)) continue;
        lap_tensor *tensor = &tensors[table->count++];
        LAP_TRY(lap_read_name(arena, member->key.string, member->key.count, &tensor->name, error));
        LAP_TRY(read_tensor(&member->value, body, tensor, error));
    }
    return LAP_OK;
}

lap_status lap_safetensors_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_tensor_table *table,
                                 lap_error *error) {
    lap_cursor in = lap_cursor_at(data, size, 0);
    uint64_t length = lap_take_u64(&in);
    if (length > UINT32_MAX || (lap_cursor_left(&in) && data[in.at] != '{'))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "not a safetensors file; download it again");
    if (length > MAX_HEADER_MIB * LAP_MIB)
        return LAP_DAMAGED(error, "its header is over %d MiB", MAX_HEADER_MIB);
    const uint8_t *text = lap_take(&in, length);
    if (!text) return LAP_TRUNCATED(error);

    lap_arena tree = {0};
    const lap_json *header;
    lap_status status = lap_json_parse(&tree, text, (size_t)length, &header, error);
    if (status == LAP_OK) status = read_table(arena, header, &in, table, error);
    lap_arena_free(&tree);
    return status;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

lap_status lap_safetensors_shards(lap_arena *arena, const lap_json *index, const char ***names, size_t *count,
                                  lap_error *error) {
    const lap_json *map = lap_json_get(index, "weight_map");
    if (!lap_json_is(map, LAP_JSON_OBJECT)) return LAP_DAMAGED(error, "it has no weight_map");
    const char **all = *names = LAP_NEW(arena, const char *, map->count);
    if (!all) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < map->count; i++) {
        const lap_json *name = &map->members[i].value;
        all[i] = lap_json_string(name);
        if (!all[i] || strcspn(all[i], "/") != name->count)
            return LAP_DAMAGED(error, "the shard of '%.200s' is not a plain file name",
                               map->members[i].key.string);
    }
    qsort(all, map->count, sizeof *all, compare_names);
    *count = 0;
    for (size_t i = 0; i < map->count; i++)
        if (*count == 0 || strcmp(all[*count - 1], all[i]) != 0) all[(*count)++] = all[i];
    return *count <= MAX_SHARDS ? LAP_OK : LAP_DAMAGED(error, "it lists more than %d shards", MAX_SHARDS);
}
