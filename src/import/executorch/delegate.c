#include "import/executorch/delegate.h"

#include <string.h>

static bool has_argument(const lap_delegate_call *call, size_t index) {
    return index < call->count || lap_import_fail(call->call.importer, LAP_ERROR_FORMAT,
                                                  "the file is damaged: a delegate lacks arguments");
}

lap_arg lap_delegate_input(lap_delegate_call *call, size_t index) {
    return has_argument(call, index) ? lap_read(call->frame, (size_t)call->values[index]) : (lap_arg){0};
}

bool lap_delegate_has_input(const lap_delegate_call *call, size_t index) {
    const lap_pte_tensor *tensor = lap_delegate_tensor(call, index);
    return index < call->count &&
           (call->frame->bindings[call->values[index]].is_set || (tensor && tensor->data.data));
}

void lap_delegate_output(lap_delegate_call *call, size_t index, lap_arg result) {
    if (has_argument(call, index)) lap_write(call->frame, (size_t)call->values[index], result);
}

const lap_pte_tensor *lap_delegate_tensor(const lap_delegate_call *call, size_t index) {
    return index < call->count ? lap_declared(call->frame, (size_t)call->values[index]) : NULL;
}

const lap_delegate *lap_find_delegate(const char *backend) {
    static const lap_delegate *const delegates[] = {&lap_own_delegate, &lap_vulkan_delegate,
                                                    &lap_xnnpack_delegate, NULL};
    for (const lap_delegate *const *delegate = delegates; *delegate; delegate++)
        if (strcmp((*delegate)->backend, backend) == 0) return *delegate;
    return NULL;
}
