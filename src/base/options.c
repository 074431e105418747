#include "base/options.h"

#include <string.h>

#include "base/arith.h"

lap_status lap_options_read(const void *given, void *ours, size_t our_size, lap_error *error) {
    memset(ours, 0, our_size);
    if (!given) return LAP_OK;
    size_t size;
    memcpy(&size, given, sizeof size);
    if (size < sizeof size)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "set the `size` field of the options to their sizeof");
    for (size_t i = our_size; i < size; i++)
        if (((const unsigned char *)given)[i])
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "an option is set that Lapilli %s does not have",
                            lap_version());
    memcpy(ours, given, LAP_MIN(size, our_size));
    return LAP_OK;
}

lap_status lap_result_write(const void *ours, size_t our_size, void *theirs, lap_error *error) {
    size_t size = 0;
    if (theirs) memcpy(&size, theirs, sizeof size);
    if (size < sizeof size)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "set the `size` field of the result to its sizeof");
    memcpy(theirs, ours, LAP_MIN(size, our_size));
    memcpy(theirs, &size, sizeof size);
    return LAP_OK;
}
