#include "backend/backend.h"

#include "base/text.h"

size_t lap_backend_input_bytes(const lap_backend *backend, const lap_node *node, int index) {
    const lap_storage *storage = node->inputs[index].storage;
    if (index != lap_matrix_input(node)) return storage->bytes;
    return backend->methods->matrix_bytes(backend, &storage->constant);
}

static bool is_named(const char *set, const char *name) {
    return set && strcmp(set, name) == 0;
}

bool lap_wants_f16(const lap_context_options *options) {
    return is_named(options->precision, "f16");
}

const char *lap_common_kernel_set(const char *name) {
    return is_named(name, LAP_REFERENCE_KERNELS) || is_named(name, LAP_PRECISE_KERNELS) ? name : NULL;
}

lap_status lap_find_kernel_set(const lap_device_info *device, const char *name, size_t *index,
                               lap_error *error) {
    char known[128] = "";
    for (*index = 0; device->kernel_sets[*index]; ++*index) {
        const char *set = device->kernel_sets[*index], *next = device->kernel_sets[*index + 1];
        if (is_named(name, set) || (!name && !next)) return LAP_OK;
        if (is_named(name, LAP_PRECISE_KERNELS) && (!next || is_named(next, LAP_INT8_KERNELS))) return LAP_OK;
        LAP_APPEND(known, "%s%s", *known ? ", " : "", set);
    }
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s has no kernel set '%s'; choose from %s", device->id,
                    name ? name : "", known);
}
