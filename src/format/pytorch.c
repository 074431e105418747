#include "format/pytorch.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "format/pickle.h"
#include "format/zip.h"

// PyTorch's storage classes. One that we read has the number of its lap_type, and these follow. Only
// tensors that are passed over (see lap_is_leftover) may be of these.
enum { BOOL = LAP_I32 + 1, BYTE, CHAR, SHORT, LONG, DOUBLE, COMPLEX, STORAGE_CLASSES };
enum { ORDERED_DICT = STORAGE_CLASSES, TENSOR, PARAMETER };
static const char *const allowed[] = {
    [LAP_F32] = "torch.FloatStorage",
    [LAP_F16] = "torch.HalfStorage",
    [LAP_BF16] = "torch.BFloat16Storage",
    [LAP_I32] = "torch.IntStorage",
    [BOOL] = "torch.BoolStorage",
    [BYTE] = "torch.ByteStorage",
    [CHAR] = "torch.CharStorage",
    [SHORT] = "torch.ShortStorage",
    [LONG] = "torch.LongStorage",
    [DOUBLE] = "torch.DoubleStorage",
    [COMPLEX] = "torch.ComplexFloatStorage",
    [ORDERED_DICT] = "collections.OrderedDict",
    [TENSOR] = "torch._utils._rebuild_tensor_v2",
    [PARAMETER] = "torch._utils._rebuild_parameter",
    NULL,
};
static const uint8_t element_bytes[STORAGE_CLASSES] = {
    [LAP_F32] = 4, [LAP_F16] = 2, [LAP_BF16] = 2, [LAP_I32] = 4, [BOOL] = 1,    [BYTE] = 1,
    [CHAR] = 1,    [SHORT] = 2,   [LONG] = 8,     [DOUBLE] = 8,  [COMPLEX] = 8,
};

// The arguments of _rebuild_tensor_v2. A seventh would mark the tensor as negated or conjugated.
enum { STORAGE, OFFSET, SIZES, STRIDES, REQUIRES_GRAD, HOOKS, TENSOR_ARGUMENTS };
// The items of a storage's persistent id.
enum { STORAGE_CLASS = 1, STORAGE_KEY, STORAGE_DEVICE, STORAGE_ELEMENTS, STORAGE_VIEW };
// The pickles that a legacy file starts with.
enum { MAGIC, VERSION, SYSTEM, DICTIONARY, STORAGE_KEYS, LEGACY_PICKLES };

typedef struct archive {
    lap_zip zip;
    // The archive's one top folder, named after the file as it was first saved. NULL for a legacy file, whose
    // entries are its storages.
    const char *folder;
} archive;

static const lap_zip_entry *find_entry(const archive *a, const char *subfolder, const char *name) {
    if (!a->folder) return lap_zip_find(&a->zip, name);
    char path[LAP_MAX_NAME + 2]; // so that a path cut short is longer than any entry's
    snprintf(path, sizeof path, "%.*s/%s%s", (int)strcspn(a->folder, "/"), a->folder, subfolder, name);
    return lap_zip_find(&a->zip, path);
}

static bool is_call(const lap_pickle *value, size_t global) {
    return value && value->kind == LAP_PICKLE_CALL && value->global == global;
}

static bool read_sizes(const lap_pickle *arguments, size_t index, lap_shape *shape) {
    const lap_pickle *tuple = lap_pickle_item(arguments, index, LAP_PICKLE_TUPLE);
    if (!tuple || tuple->count > LAP_MAX_RANK) return false;
    shape->rank = (int)tuple->count;
    for (size_t i = 0; i < tuple->count; i++) {
        if (!lap_pickle_item(tuple, i, LAP_PICKLE_INTEGER)) return false;
        shape->size[i] = tuple->items[i]->integer;
    }
    return true;
}

static bool is_contiguous(const lap_shape *shape, const lap_shape *strides) {
    int64_t stride = 1;
    for (int i = shape->rank; i-- > 0; stride *= shape->size[i])
        if (shape->size[i] > 1 && strides->size[i] != stride) return lap_shape_elements(shape) == 0;
    return true;
}

// The call that rebuilds a plain tensor, or NULL.
static const lap_pickle *find_tensor(const lap_pickle *value) {
    if (is_call(value, PARAMETER) && !value->has_state)
        value = lap_pickle_item(value->arguments, 0, LAP_PICKLE_CALL);
    bool plain = is_call(value, TENSOR) && !value->has_state && value->arguments->count == TENSOR_ARGUMENTS;
    return plain ? value : NULL;
}

static lap_status not_plain(const char *name, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "'%s' is not a plain tensor; save the model's state_dict() alone", name);
}

// The entry that holds a tensor's storage, and the storage's class; or NULL.
static const lap_zip_entry *find_storage(const archive *a, const lap_pickle *tensor, size_t *class) {
    const lap_pickle *storage = lap_pickle_item(tensor->arguments, STORAGE, LAP_PICKLE_PERSISTENT);
    if (!storage) return NULL;
    const lap_pickle *type = lap_pickle_item(storage->arguments, STORAGE_CLASS, LAP_PICKLE_GLOBAL);
    const lap_pickle *key = lap_pickle_item(storage->arguments, STORAGE_KEY, LAP_PICKLE_STRING);
    if (!type || !key || type->global >= STORAGE_CLASSES) return NULL;
    if (lap_pickle_item(storage->arguments, STORAGE_VIEW, LAP_PICKLE_TUPLE)) return NULL; // PyTorch 0.3's
    *class = type->global;
    return find_entry(a, "data/", key->string);
}

static lap_status read_tensor(const archive *a, const lap_pickle *value, lap_tensor *tensor,
                              lap_error *error) {
    value = find_tensor(value);
    if (!value) return not_plain(tensor->name, error);
    size_t class;
    const lap_zip_entry *storage = find_storage(a, value, &class);
    if (!storage) return LAP_DAMAGED(error, "the data of tensor '%s' is missing", tensor->name);
    if (class > LAP_I32)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "tensor '%s' is in a %s, which is not supported; use f32, f16 or bf16 weights",
                        tensor->name, allowed[class]);
    tensor->type = (lap_type) class;
    const lap_pickle *offset = lap_pickle_item(value->arguments, OFFSET, LAP_PICKLE_INTEGER);
    lap_shape strides = {0};
    if (!offset || !read_sizes(value->arguments, SIZES, &tensor->shape) ||
        !read_sizes(value->arguments, STRIDES, &strides) || strides.rank != tensor->shape.rank)
        return LAP_DAMAGED(error, "tensor '%s' has no valid offset, shape and strides", tensor->name);
    LAP_TRY(lap_check_shape(tensor, error));
    if (!is_contiguous(&tensor->shape, &strides))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "tensor '%s' is not contiguous; call .contiguous() on it before saving",
                        tensor->name);

    size_t stored = storage->size / lap_type_bytes(tensor->type, 1),
           elements = lap_shape_elements(&tensor->shape);
    if (elements > stored || (uint64_t)offset->integer > stored - elements)
        return LAP_DAMAGED(error, "tensor '%s' reaches outside its storage", tensor->name);
    tensor->data = storage->data + lap_type_bytes(tensor->type, (size_t)offset->integer);
    return LAP_OK;
}

static lap_status check_dictionary(const lap_pickle *root, lap_error *error) {
    if (root->kind != LAP_PICKLE_DICT && !is_call(root, ORDERED_DICT))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "not a dictionary of tensors; save the model's state_dict()");
    for (size_t i = 0; i < root->count; i += 2)
        if (root->items[i]->kind != LAP_PICKLE_STRING)
            return LAP_DAMAGED(error, "a tensor's name is not a string");
    return LAP_OK;
}

static lap_status big_endian(lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "big-endian checkpoints are not supported");
}

static lap_status open_zip(lap_arena *arena, const uint8_t *data, size_t size, archive *a,
                           const lap_pickle **root, lap_error *error) {
    LAP_TRY(lap_zip_parse(arena, data, size, &a->zip, error));
    a->folder = a->zip.count ? a->zip.entries[0].name : "";
    const lap_zip_entry *pickle = find_entry(a, "", "data.pkl"), *order = find_entry(a, "", "byteorder");
    if (!pickle)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "not a PyTorch checkpoint: the archive has no data.pkl");
    if (order && order->size == strlen("big") && memcmp(order->data, "big", order->size) == 0)
        return big_endian(error);
    lap_cursor in = lap_cursor_at(pickle->data, pickle->size, 0);
    LAP_TRY(lap_pickle_parse(arena, &in, allowed, root, error));
    return check_dictionary(*root, error);
}

// The first pickle holds this number alone. What comes before it depends on the pickle's protocol.
static bool is_legacy(const uint8_t *data, size_t size) {
    static const uint8_t magic[] = {0x6c, 0xfc, 0x9c, 0x46, 0xf9, 0x20, 0x6a, 0xa8, 0x50, 0x19};
    enum { PROTOCOL = 0x80, MOST_BEFORE = 16 };
    for (size_t at = 0; at < MOST_BEFORE && at < size; at++)
        if (memcmp(data + at, magic, LAP_MIN(sizeof magic, size - at)) == 0) return data[0] == PROTOCOL;
    return false;
}

static bool says_big_endian(const lap_pickle *system) {
    for (size_t i = 0; system->kind == LAP_PICKLE_DICT && i < system->count; i += 2) {
        const lap_pickle *key = system->items[i], *value = system->items[i + 1];
        if (key->kind == LAP_PICKLE_STRING && strcmp(key->string, "little_endian") == 0)
            return value->kind == LAP_PICKLE_INTEGER && !value->integer;
    }
    return false;
}

// The storages lie in the order of their sorted keys, each after its count of elements. Only the tensors
// that use a storage tell how large its elements are.
static lap_status list_storages(lap_arena *arena, lap_cursor *in, const lap_pickle *root,
                                const lap_pickle *keys, archive *a, lap_error *error) {
    lap_zip_entry *entries = LAP_NEW(arena, lap_zip_entry, keys->count);
    uint8_t *widths = LAP_NEW(arena, uint8_t, keys->count);
    if (!entries || !widths) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < keys->count; i++) {
        const lap_pickle *key = keys->items[i];
        if (key->kind != LAP_PICKLE_STRING || (i && strcmp(entries[i - 1].name, key->string) >= 0))
            return LAP_DAMAGED(error, "its storages are not listed in order");
        entries[i].name = key->string;
    }
    a->zip = (lap_zip){entries, keys->count};
    for (size_t i = 0, class; i < root->count; i += 2) {
        const char *name = root->items[i]->string;
        const lap_pickle *tensor = find_tensor(root->items[i + 1]);
        if (!tensor && !lap_is_leftover(name)) return not_plain(name, error);
        const lap_zip_entry *storage = tensor ? find_storage(a, tensor, &class) : NULL;
        if (storage) widths[storage - entries] = element_bytes[class];
    }
    for (size_t i = 0; i < keys->count; i++) {
        uint64_t elements = lap_take_u64(in), bytes;
        if (!widths[i] || !LAP_MUL(elements, widths[i], &bytes))
            return LAP_DAMAGED(error, "the size of storage '%s' is unknown", entries[i].name);
        if (in->failed) return LAP_TRUNCATED(error);
        LAP_TRY(lap_check_range(in->at, bytes, in->size, error));
        entries[i].data = lap_take(in, bytes);
        entries[i].size = (size_t)bytes;
    }
    return LAP_OK;
}

static lap_status open_legacy(lap_arena *arena, const uint8_t *data, size_t size, archive *a,
                              const lap_pickle **root, lap_error *error) {
    if (!is_legacy(data, size))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "not a PyTorch checkpoint; download it again");
    lap_cursor in = lap_cursor_at(data, size, 0);
    const lap_pickle *pickles[LEGACY_PICKLES];
    for (int i = 0; i < LEGACY_PICKLES; i++)
        LAP_TRY(lap_pickle_parse(arena, &in, allowed, &pickles[i], error));
    if (says_big_endian(pickles[SYSTEM])) return big_endian(error);
    *root = pickles[DICTIONARY];
    LAP_TRY(check_dictionary(*root, error));
    return list_storages(arena, &in, *root, pickles[STORAGE_KEYS], a, error);
}

lap_status lap_pytorch_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_tensor_table *table,
                             lap_error *error) {
    archive a = {0};
    const lap_pickle *root;
    LAP_TRY((lap_is_zip(data, size) ? open_zip : open_legacy)(arena, data, size, &a, &root, error));
    lap_tensor *tensors;
    LAP_TRY(lap_new_tensors(arena, root->count / 2, &tensors, error));
    *table = (lap_tensor_table){tensors, 0};
    for (size_t i = 0; i < root->count; i += 2) {
        if (lap_is_leftover(root->items[i]->string)) continue;
        lap_tensor *tensor = &tensors[table->count++];
        tensor->name = root->items[i]->string;
        LAP_TRY(read_tensor(&a, root->items[i + 1], tensor, error));
    }
    return LAP_OK;
}
