#include "verify/repro/read.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/work.h"
#include "base/arith.h"
#include "graph/check.h"
#include "os/file.h"
#include "verify/repro/format.h"
#include "verify/repro/upgrade.h"

#define BAD(error, ...) LAP_FAIL(error, LAP_ERROR_FORMAT, __VA_ARGS__)
#define MAX_BYTES INT32_MAX   // of one tensor that is no constant
#define MAX_OPERATIONS 4e12   // in one case
enum { MAX_ITEMS = 1 << 16 }; // nodes, and storages, in one case

lap_status lap_cases_read_index(lap_arena *arena, const char *folder, const lap_json **cases,
                                lap_error *error) {
    const char *path = lap_path_join(arena, folder, LAP_CASES_INDEX);
    const lap_json *root;
    int64_t version;
    if (!path) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_json_read(arena, path, &root, error));
    const char *format = lap_json_string(lap_json_get(root, "format"));
    *cases = lap_json_get(root, "cases");
    if (!format || strcmp(format, LAP_CASES_FORMAT) != 0 ||
        !lap_json_integer(lap_json_get(root, "version"), 1, INT32_MAX, &version))
        return BAD(error, "%s was not written by `lapilli verify --save`", path);
    if (version > LAP_CASES_VERSION)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "%s has version %d, and Lapilli %s reads up to %d; use a newer one", path,
                        (int)version, lap_version(), LAP_CASES_VERSION);
    return lap_json_at(*cases, 0) ? LAP_OK : BAD(error, "%s lists no cases", path);
}

static bool is_named(const lap_json *value, const char *name) {
    return lap_json_string(value) && value->count == strlen(name) && strcmp(value->string, name) == 0;
}

// -1 if the value is none of them.
static int32_t find_name(const lap_json *value, const char *const *names) {
    for (int32_t i = 0; names[i]; i++)
        if (is_named(value, names[i])) return i;
    return -1;
}

static bool read_integers(const lap_json *list, size_t count, int64_t *items) {
    bool ok = lap_json_is(list, LAP_JSON_ARRAY) && list->count == count;
    for (size_t i = 0; ok && i < count; i++) ok = lap_json_integer(&list->items[i], 0, INT32_MAX, &items[i]);
    return ok;
}

static bool read_flag(const lap_json *value, bool *flag) {
    *flag = lap_json_is(value, LAP_JSON_BOOL) && value->boolean;
    return !value || value->kind == LAP_JSON_BOOL;
}

static bool read_type_and_shape(const lap_json *entry, lap_type *type, lap_shape *shape) {
    const lap_json *sizes = lap_json_get(entry, "shape");
    for (*type = 0; *type < LAP_TYPE_COUNT && !is_named(lap_json_get(entry, "type"), lap_types[*type].name);
         ++*type)
        continue;
    if (*type == LAP_TYPE_COUNT || !lap_json_is(sizes, LAP_JSON_ARRAY) || sizes->count > LAP_MAX_RANK)
        return false;
    *shape = (lap_shape){.rank = (int)sizes->count};
    return read_integers(sizes, sizes->count, shape->size) && lap_shape_is_possible(*type, shape);
}

static lap_status map_blob(lap_arena *arena, const char *folder, const lap_json *entry, lap_file *file,
                           lap_error *error) {
    const char *name = lap_json_string(entry);
    size_t digits = name ? strspn(name, "0123456789abcdef") : 0;
    if (!entry) return LAP_OK;
    if (!name || strcmp(name + digits, ".bin") != 0 || entry->count != sizeof(lap_blob_name) - 1)
        return BAD(error, "its file must be named by 16 hex digits and .bin");
    const char *path = lap_path_join(arena, folder, name);
    if (!path) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_file_map(path, file, error));
    lap_file_close_descriptor(file);
    bool whole = strcmp(lap_blob_name_of(file->data, file->size).text, name) == 0;
    lap_file_release(file->data, file->size);
    return whole ? LAP_OK : BAD(error, "%s is damaged: its contents do not give its name", path);
}

static lap_status read_constant(const lap_json *entry, lap_file file, lap_storage *storage,
                                lap_error *error) {
    static const int32_t nothing;
    lap_tensor *tensor = &storage->constant;
    *tensor = (lap_tensor){.name = "a constant",
                           .data = file.data ? (const void *)file.data : &nothing,
                           .mapped = file.data != NULL};
    if (!read_type_and_shape(entry, &tensor->type, &tensor->shape) || tensor->type == LAP_Q8_CACHE)
        return BAD(error, "it needs a type and a shape that suit each other");
    storage->bytes = LAP_MAX(file.size, 1);
    return file.size == lap_tensor_bytes(tensor)
               ? LAP_OK
               : BAD(error, "it needs %zu bytes, and has %zu", lap_tensor_bytes(tensor), file.size);
}

static float float_of(int64_t bits) {
    float number;
    memcpy(&number, &(int32_t){(int32_t)bits}, sizeof number);
    return number;
}

static lap_status read_channel_scales(lap_arena *arena, const lap_json *entry, lap_quant_params *quant,
                                      lap_error *error) {
    const lap_json *list = lap_json_get(entry, "scales_bits");
    if (!list) return LAP_OK;
    bool valid = lap_json_at(list, 0) && lap_json_integer(lap_json_get(entry, "channel_stride"), 1, INT32_MAX,
                                                          &quant->channel_stride);
    float *scales = valid ? LAP_NEW(arena, float, list->count) : NULL;
    if (valid && !scales) return LAP_NO_MEMORY(error);
    for (int64_t bits = 0; valid && quant->channels < list->count; quant->channels++) {
        valid =
            lap_json_integer(&list->items[quant->channels], 0, INT32_MAX, &bits) && isfinite(float_of(bits));
        scales[quant->channels] = float_of(bits);
    }
    quant->scales = scales;
    return valid ? LAP_OK
                 : BAD(error, "its scales_bits must list the bits of scales, and come with a channel_stride");
}

static lap_status read_quant_params(lap_arena *arena, const lap_json *entry, lap_quant_params *quant,
                                    lap_error *error) {
    const lap_json *levels = lap_json_get(entry, "levels"), *zero_point = lap_json_get(entry, "zero_point");
    int64_t items[3], zero = 0;
    if (!levels) return LAP_OK;
    if (!read_integers(levels, 3, items) || items[1] + items[2] > UINT8_MAX || !isnormal(float_of(items[0])))
        return BAD(error, "its levels must be a step's bits, and at most 255 steps below and above zero");
    if (zero_point && !lap_json_integer(zero_point, -LAP_MAX_CODE, LAP_MAX_CODE, &zero))
        return BAD(error, "its zero_point must be an integer from -%d to %d", LAP_MAX_CODE, LAP_MAX_CODE);
    *quant = (lap_quant_params){float_of(items[0]), (int32_t)zero, (int32_t)(zero - items[1]),
                                .high = (int32_t)(zero + items[2])};
    return read_channel_scales(arena, entry, quant, error);
}

static lap_status read_storage(const char *folder, const lap_json *entry, lap_read_case *c,
                               lap_error *error) {
    lap_storage *storage = lap_temporary(&c->graph, LAP_I32, LAP_SHAPE(0)).storage;
    if (!storage || !LAP_PUSH(&c->files, (lap_file){0})) return LAP_NO_MEMORY(error);
    lap_file *file = &c->files.items[storage->id];
    int32_t kind = find_name(lap_json_get(entry, "kind"), lap_storage_kind_names);
    if (kind < 0) return BAD(error, "its kind must be temporary, constant or state");
    storage->kind = (lap_storage_kind)kind;
    storage->slot = storage->id;
    LAP_TRY(map_blob(&c->graph.arena, folder, lap_json_get(entry, "file"), file, error));
    LAP_TRY(read_quant_params(&c->graph.arena, entry, &storage->quant, error));
    if (kind == LAP_CONSTANT) return read_constant(entry, *file, storage, error);

    int64_t bytes;
    if (!lap_json_integer(lap_json_get(entry, "bytes"), LAP_MAX((int64_t)file->size, 1), MAX_BYTES, &bytes))
        return BAD(error, "its bytes must cover its file, and stay below 2 GiB");
    storage->bytes = (size_t)bytes;
    bool is_ring;
    if (!read_flag(lap_json_get(entry, "ring"), &is_ring))
        return BAD(error, "its ring must be true or false");
    if (is_ring) storage->state_kind = LAP_RING_CACHE;
    const lap_json *label = lap_json_get(entry, "composite");
    int32_t composite = label ? find_name(label, lap_composite_names) : LAP_NO_COMPOSITE;
    if (composite < 0) return BAD(error, "its composite is not one that this release knows");
    storage->composite = (lap_composite)composite;
    bool valid = read_flag(lap_json_get(entry, "input"), &storage->is_input) &&
                 read_flag(lap_json_get(entry, "output"), &storage->is_output);
    if (valid &&
        (kind == LAP_STATE ? !storage->is_input && !storage->is_output : storage->is_input || !file->data))
        return LAP_OK;
    return BAD(error, "only a temporary can be an input or an output, and only an input can have a file");
}

static bool read_value(const lap_graph *graph, const lap_json *entry, lap_value *x) {
    int64_t id;
    if (!lap_json_integer(lap_json_get(entry, "storage"), 0, (int64_t)graph->storages.count - 1, &id))
        return false;
    x->storage = graph->storages.items[id];
    return read_type_and_shape(entry, &x->type, &x->shape) &&
           lap_json_integer(lap_json_get(entry, "offset"), 0, INT32_MAX, &x->offset) &&
           read_integers(lap_json_get(entry, "strides"), (size_t)x->shape.rank, x->stride);
}

static bool read_op(const lap_json *name, lap_node *node) {
    for (node->op = LAP_OP_MAP; node->op < LAP_OP_COUNT; node->op++)
        for (int function = 0; function < (node->op == LAP_OP_MAP ? LAP_FN_COUNT : 1); function++) {
            node->function = (lap_function)function;
            if (is_named(name, lap_node_op_name(node))) return true;
        }
    return false;
}

static bool read_setting(const lap_json *value, const lap_setting *setting, char *field) {
    int64_t items[LAP_SPATIAL_AXES] = {0};
    if (!value) return setting->optional;
    if (setting->kind == LAP_SETTING_BOOL) return read_flag(value, (bool *)field);
    if (setting->kind == LAP_SETTING_NAME) items[0] = find_name(value, setting->names);
    bool valid =
        setting->kind == LAP_SETTING_NAME ? items[0] >= 0
        : setting->count > 1
            ? read_integers(value, setting->count, items)
            : lap_json_integer(value, 0, setting->kind == LAP_SETTING_BITS ? UINT32_MAX : INT32_MAX, items);
    for (size_t i = 0; i < setting->count; i++)
        memcpy(field + i * sizeof(uint32_t), &(uint32_t){(uint32_t)items[i]}, sizeof(uint32_t));
    if (setting->kind == LAP_SETTING_INT64) memcpy(field, items, sizeof *items);
    return valid;
}

static lap_status read_node(lap_graph *graph, const lap_json *entry, lap_error *error) {
    lap_node node = {0};
    const lap_json *inputs = lap_json_get(entry, "inputs");
    const char *name = lap_json_string(lap_json_get(entry, "name"));
    if (!name || !read_op(lap_json_get(entry, "op"), &node))
        return BAD(error, "it needs a name and a known operator");
    for (const lap_setting *setting = lap_settings; setting->key; setting++)
        if (setting->op == node.op &&
            !read_setting(lap_json_get(entry, setting->key), setting, (char *)&node + setting->offset))
            return BAD(error, "its %s is missing or out of range", setting->key);
    bool valid = lap_json_at(inputs, 0) && inputs->count <= LAP_MAX_INPUTS &&
                 read_value(graph, lap_json_get(entry, "output"), &node.output);
    for (uint32_t i = 0; valid && i < inputs->count; i++)
        valid = read_value(graph, &inputs->items[i], &node.inputs[node.input_count++]);
    if (!valid) return BAD(error, "each operand needs a storage, a type, an offset, a shape and strides");
    lap_scope(graph, "%s", name);
    lap_restore_node(graph, &node);
    return graph->error.status == LAP_OK ? LAP_OK : BAD(error, "%s", graph->error.message);
}

// What nothing has written may hold anything, so a device and the reference would differ.
static lap_status check_order(lap_graph *graph, lap_error *error) {
    bool *written = LAP_NEW(&graph->arena, bool, graph->storages.count);
    if (!written) return LAP_NO_MEMORY(error);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lap_node *node = &graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++) {
            const lap_storage *storage = node->inputs[i].storage;
            if (storage->kind == LAP_TEMPORARY && !storage->is_input && !written[storage->id])
                return BAD(error, "node %zu reads storage %zu, which nothing has written", n, storage->id);
        }
        written[node->output.storage->id] = true;
    }
    return LAP_OK;
}

lap_status lap_case_read(const char *folder, const lap_json *entry, lap_read_case *c, lap_error *error) {
    const lap_json *storages = lap_json_get(entry, "storages"), *nodes = lap_json_get(entry, "nodes");
    if (!lap_json_at(storages, 0) || !lap_json_at(nodes, 0) || storages->count > MAX_ITEMS ||
        nodes->count > MAX_ITEMS)
        return BAD(error, "it needs from 1 to %d storages, and as many nodes", MAX_ITEMS);
    double operations = 0;
    for (uint32_t i = 0; i < storages->count + nodes->count; i++) {
        bool is_node = i >= storages->count;
        uint32_t index = is_node ? i - storages->count : i;
        lap_status status = is_node ? read_node(&c->graph, &nodes->items[index], error)
                                    : read_storage(folder, &storages->items[index], c, error);
        if (status != LAP_OK) lap_error_prefix(error, "%s %u", is_node ? "node" : "storage", index);
        if (status != LAP_OK) return status;
        if (is_node) operations += lap_node_operations(&c->graph.nodes.items[index], -1);
    }
    if (operations > MAX_OPERATIONS) return BAD(error, "it takes more than %g operations", MAX_OPERATIONS);
    LAP_TRY(check_order(&c->graph, error));
    // Whatever writes zero points also writes the parameters of weights, and labels.
    for (uint32_t i = 0; i < storages->count; i++)
        if (lap_json_get(&storages->items[i], "zero_point")) return LAP_OK;
    return lap_upgrade_case(&c->graph, error);
}

void lap_read_case_free(lap_read_case *c) {
    lap_graph_free(&c->graph);
    for (size_t i = 0; i < c->files.count; i++) lap_file_unmap(&c->files.items[i]);
    free(c->files.items);
    *c = (lap_read_case){0};
}
