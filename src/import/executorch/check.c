// What can be said of a program without importing it.
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "import/core/dtype.h"
#include "import/executorch/frame.h"

enum { MAX_NAMES = 256, MAX_NAME = 80, MAX_LIST = 900 };

struct lap_missing {
    char names[MAX_NAMES][MAX_NAME];
    size_t count;
};

void lap_missing_add(lap_missing *missing, const char *name) {
    for (size_t i = 0; i < missing->count; i++)
        if (strncmp(missing->names[i], name, MAX_NAME - 1) == 0) return;
    if (missing->count < MAX_NAMES) snprintf(missing->names[missing->count++], MAX_NAME, "%s", name);
}

static lap_status report(const lap_missing *missing, lap_error *error) {
    char list[MAX_LIST + 2 * MAX_NAME];
    size_t length = 0, i = 0;
    for (; i < missing->count && length + strlen(missing->names[i]) < MAX_LIST - MAX_NAME; i++)
        length +=
            (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "", missing->names[i]);
    if (i < missing->count)
        snprintf(list + length, sizeof list - length, " and %zu more", missing->count - i);
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "it needs %s that Lapilli lacks: %s",
                    missing->count == 1 ? "an operator" : "operators", list);
}

static void check_operators(const lap_pte_method *method, lap_missing *missing) {
    for (size_t i = 0; i < method->operator_count; i++)
        if (!lap_has_kernel(method->operators[i].name)) lap_missing_add(missing, method->operators[i].name);
}

static lap_status check_delegates(const lap_pte_method *method, lap_missing *missing, uint64_t *bytes_left,
                                  lap_error *error) {
    for (size_t i = 0; i < method->delegate_count; i++) {
        const lap_pte_delegate *own = &method->delegates[i];
        const lap_delegate *delegate = lap_find_delegate(own->backend);
        if (!delegate)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                            "it was lowered to %.100s, whose compiled form only that back end can run",
                            own->backend);
        if (own->blob.size > *bytes_left) return LAP_DAMAGED(error, "its delegates are impossibly large");
        *bytes_left -= own->blob.size;
        if (own->method)
            check_operators(own->method, missing);
        else
            LAP_TRY(delegate->check(own->blob, missing, error));
    }
    return LAP_OK;
}

static lap_status refuse_dtype(int dtype, lap_error *error) {
    static const char *const names[] = {
        [8] = "complex32",
        "complex64",
        "complex128",
        [12] = "qint8",
        "quint8",
        "qint32",
        [23] = "float8_e5m2",
        "float8_e4m3fn",
        "float8_e5m2fnuz",
        "float8_e4m3fnuz",
        "uint16",
        "uint32",
        "uint64",
    };
    if ((size_t)dtype >= LAP_COUNT(names) || !names[dtype])
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "it has a tensor of the unknown dtype %d", dtype);
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "it has a tensor of %s, which must become another dtype",
                    names[dtype]);
}

static lap_status check_tensors(const lap_pte_method *method, lap_error *error) {
    for (size_t i = 0; i < method->value_count; i++) {
        if (method->values[i].kind != LAP_PTE_TENSOR) continue;
        const lap_pte_tensor *tensor = method->values[i].tensor;
        size_t width = lap_dtype_bytes((lap_dtype)tensor->dtype);
        if (!width) return refuse_dtype(tensor->dtype, error);
        if (tensor->data.data && lap_shape_elements(&tensor->shape) > tensor->data.size / width)
            return LAP_DAMAGED(error, "a tensor of shape %s has too little data",
                               lap_shape_print(&tensor->shape).text);
    }
    for (size_t i = 0; i < method->delegate_count; i++)
        if (method->delegates[i].method) LAP_TRY(check_tensors(method->delegates[i].method, error));
    return LAP_OK;
}

static lap_status check_methods(const lap_pte_method *methods, size_t count, lap_error *error) {
    lap_missing missing = {.count = 0};
    uint64_t bytes_left = (uint64_t)1 << 38; // delegates may share a blob
    for (size_t m = 0; m < count; m++) {
        LAP_TRY(check_delegates(&methods[m], &missing, &bytes_left, error));
        check_operators(&methods[m], &missing);
    }
    if (missing.count) return report(&missing, error);
    for (size_t m = 0; m < count; m++) LAP_TRY(check_tensors(&methods[m], error));
    return LAP_OK;
}

lap_status lap_import_check(const lap_pte *pte, lap_error *error) {
    return check_methods(pte->methods, pte->method_count, error);
}

lap_status lap_import_survey(const lap_pte *pte, const lap_pte_delegate *delegate, lap_arity *arity,
                             lap_error *error) {
    const lap_delegate *kind = lap_find_delegate(delegate->backend);
    if (!kind || !kind->survey)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "a blob of %.100s cannot run outside its program",
                        delegate->backend);
    LAP_TRY(check_methods(&(lap_pte_method){.delegates = delegate, .delegate_count = 1}, 1, error));
    return kind->survey(pte, delegate, arity, error);
}

bool lap_can_import(const char *name, const lap_array *tensors, size_t count) {
    bool can = !name || lap_has_kernel(name);
    for (size_t i = 0; can && i < count; i++)
        can = lap_dtype_bytes(tensors[i].dtype) && tensors[i].rank <= LAP_MAX_RANK;
    return can;
}

static int64_t integer_at(const lap_pte_tensor *tensor, size_t index) {
    lap_dtype dtype = (lap_dtype)tensor->dtype;
    const uint8_t *element = tensor->data.data + index * lap_dtype_bytes(dtype);
    return lap_dtype_element(dtype, element).i;
}

size_t lap_import_metadata(const lap_pte *pte, const char *name, int64_t *integers, size_t capacity) {
    const lap_pte_method *method = lap_pte_find_method(pte, name);
    size_t count = 0;
    for (size_t i = 0; method && method->instruction_count == 0 && i < method->outputs.count; i++) {
        const lap_pte_value *value = &method->values[method->outputs.items[i]];
        if ((value->kind == LAP_PTE_INTEGER || value->kind == LAP_PTE_BOOL) && count < capacity)
            integers[count++] = value->integer;
        const lap_pte_tensor *tensor = value->kind == LAP_PTE_TENSOR ? value->tensor : NULL;
        if (!tensor || !tensor->data.data || lap_dtype_is_float((lap_dtype)tensor->dtype)) continue;
        for (size_t k = 0; k < lap_shape_elements(&tensor->shape) && count < capacity; k++)
            integers[count++] = integer_at(tensor, k);
    }
    return count;
}
