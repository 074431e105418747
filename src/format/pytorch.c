#include "format/pytorch.h"

#include <stdio.h>
#include <string.h>

#include "format/pickle.h"
#include "format/zip.h"

// A storage's class has the index of its lap_type.
enum { ORDERED_DICT = LAP_I32 + 1, TENSOR, PARAMETER };
static const char *const allowed[] = {
    [LAP_F32] = "torch.FloatStorage",
    [LAP_F16] = "torch.HalfStorage",
    [LAP_BF16] = "torch.BFloat16Storage",
    [LAP_I32] = "torch.IntStorage",
    [ORDERED_DICT] = "collections.OrderedDict",
    [TENSOR] = "torch._utils._rebuild_tensor_v2",
    [PARAMETER] = "torch._utils._rebuild_parameter",
    NULL,
};

// Of _rebuild_tensor_v2. A seventh would mark the tensor as negated or conjugated.
enum { STORAGE, OFFSET, SIZES, STRIDES, REQUIRES_GRAD, HOOKS, TENSOR_ARGUMENTS };
// Of a storage's persistent id.
enum { STORAGE_CLASS = 1, STORAGE_KEY };

typedef struct archive {
    lap_zip zip;
    const char *folder; // every entry lies in one, named after the file as it was first saved
} archive;

static const lap_zip_entry *find_entry(const archive *a, const char *subfolder, const char *name) {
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
    int64_t step = 1;
    for (int i = shape->rank; i-- > 0; step *= shape->size[i])
        if (shape->size[i] > 1 && strides->size[i] != step) return lap_shape_elements(shape) == 0;
    return true;
}

// Sets the tensor's type, and finds the entry that holds its storage.
static const lap_zip_entry *find_storage(const archive *a, const lap_pickle *arguments, lap_tensor *tensor) {
    const lap_pickle *storage = lap_pickle_item(arguments, STORAGE, LAP_PICKLE_PERSISTENT);
    if (!storage) return NULL;
    const lap_pickle *type = lap_pickle_item(storage->arguments, STORAGE_CLASS, LAP_PICKLE_GLOBAL);
    const lap_pickle *key = lap_pickle_item(storage->arguments, STORAGE_KEY, LAP_PICKLE_STRING);
    if (!type || !key || type->global > LAP_I32) return NULL;
    tensor->type = (lap_type)type->global;
    return find_entry(a, "data/", key->string);
}

static lap_status read_tensor(const archive *a, const lap_pickle *value, lap_tensor *tensor,
                              lap_error *error) {
    if (is_call(value, PARAMETER) && !value->has_state)
        value = lap_pickle_item(value->arguments, 0, LAP_PICKLE_CALL);
    if (!is_call(value, TENSOR) || value->has_state || value->arguments->count != TENSOR_ARGUMENTS)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "'%s' is not a plain tensor; save the model's state_dict() alone", tensor->name);
    const lap_zip_entry *storage = find_storage(a, value->arguments, tensor);
    if (!storage) return LAP_DAMAGED(error, "the data of tensor '%s' is missing", tensor->name);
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

static lap_status read_dictionary(lap_arena *arena, const archive *a, const lap_pickle *root,
                                  lap_tensor_table *table, lap_error *error) {
    if (root->kind != LAP_PICKLE_DICT && !is_call(root, ORDERED_DICT))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "not a dictionary of tensors; save the model's state_dict()");
    lap_tensor *tensors;
    LAP_TRY(lap_new_tensors(arena, root->count / 2, &tensors, error));
    *table = (lap_tensor_table){tensors, root->count / 2};
    for (size_t i = 0; i < table->count; i++) {
        const lap_pickle *key = root->items[2 * i];
        if (key->kind != LAP_PICKLE_STRING) return LAP_DAMAGED(error, "a tensor's name is not a string");
        tensors[i].name = key->string;
        LAP_TRY(read_tensor(a, root->items[2 * i + 1], &tensors[i], error));
    }
    return LAP_OK;
}

lap_status lap_pytorch_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_tensor_table *table,
                             lap_error *error) {
    if (!lap_is_zip(data, size))
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "not a checkpoint in the zip format of PyTorch 1.6 and later");
    archive a;
    LAP_TRY(lap_zip_parse(arena, data, size, &a.zip, error));
    a.folder = a.zip.count ? a.zip.entries[0].name : "";
    const lap_zip_entry *pickle = find_entry(&a, "", "data.pkl"), *order = find_entry(&a, "", "byteorder");
    if (!pickle)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "not a PyTorch checkpoint: the archive has no data.pkl");
    if (order && order->size == strlen("big") && memcmp(order->data, "big", order->size) == 0)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "big-endian checkpoints are not supported");
    const lap_pickle *root;
    LAP_TRY(lap_pickle_parse(arena, pickle->data, pickle->size, allowed, &root, error));
    return read_dictionary(arena, &a, root, table, error);
}
