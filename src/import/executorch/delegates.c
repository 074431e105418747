// The delegates that can be lifted.
#include <string.h>

#include "import/executorch/blob.h"

const lap_delegate *lap_find_delegate(const char *backend) {
    static const lap_delegate *const delegates[] = {&lap_own_delegate, &lap_vulkan_delegate,
                                                    &lap_xnnpack_delegate, NULL};
    for (const lap_delegate *const *delegate = delegates; *delegate; delegate++)
        if (strcmp((*delegate)->backend, backend) == 0) return *delegate;
    return NULL;
}
