#include "backend/gpu/device/api.h"

#include <stdlib.h>

enum { MAX_INDEX_DIGITS = 6 };

const lap_gpu_api *const lap_gpu_apis[LAP_GPU_API_COUNT] = {&lap_vulkan, &lap_opencl};

static bool read_index(const char *text, int *index) {
    *index = LAP_BEST_GPU;
    if (*text != ':') return !*text;
    size_t count = strspn(++text, "0123456789");
    if (count == 0 || count > MAX_INDEX_DIGITS || text[count]) return false;
    *index = (int)strtol(text, NULL, 10);
    return true;
}

const lap_gpu_api *lap_gpu_api_of(const char *name, int *index) {
    for (size_t i = 0; i < LAP_GPU_API_COUNT; i++) {
        size_t length = strlen(lap_gpu_apis[i]->id);
        if (strncmp(name, lap_gpu_apis[i]->id, length) == 0 && read_index(name + length, index))
            return lap_gpu_apis[i];
    }
    return NULL;
}

static int rank(const lap_gpu_description *description) {
    return description->software ? 0 : 1 + description->limits.discrete;
}

lap_status lap_gpu_pick(const lap_gpu_api *api, const lap_gpu_description *descriptions, size_t count,
                        int *index, lap_error *error) {
    int asked = *index;
    if (asked >= (int)count)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "there is no device %s:%d; the last is %s:%zu", api->id,
                        asked, api->id, count - 1);
    *index = LAP_MAX(asked, 0);
    for (int i = 0; asked < 0 && i < (int)count; i++)
        if (rank(&descriptions[i]) > rank(&descriptions[*index])) *index = i;
    if (asked == LAP_BEST_HARDWARE && descriptions[*index].software)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "the only %s devices are software ones", api->name);
    return LAP_OK;
}
