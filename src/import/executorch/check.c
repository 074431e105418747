#include "import/executorch/check.h"

#include "base/arith.h"
#include "import/executorch/delegate.h"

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

lap_status lap_check_methods(const lap_pte_method *methods, size_t count, lap_error *error) {
    lap_missing missing = {.count = 0};
    uint64_t bytes_left = (uint64_t)1 << 38; // delegates may share a blob
    for (size_t m = 0; m < count; m++) {
        LAP_TRY(check_delegates(&methods[m], &missing, &bytes_left, error));
        check_operators(&methods[m], &missing);
    }
    LAP_TRY(lap_missing_status(&missing, error));
    for (size_t m = 0; m < count; m++) LAP_TRY(check_tensors(&methods[m], error));
    return LAP_OK;
}

bool lap_can_import(const char *name, const lap_array *tensors, size_t count) {
    bool can = !name || lap_has_kernel(name);
    for (size_t i = 0; can && i < count; i++)
        can = lap_dtype_bytes(tensors[i].dtype) && tensors[i].rank <= LAP_MAX_RANK;
    return can;
}
