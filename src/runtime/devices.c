#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/gpu/device/api.h"
#include "backend/gpu/device/profile.h"
#include "backend/gpu/gpu.h"
#include "backend/npu/npu.h"

struct lap_devices {
    lap_backend *cpu;
    lap_gpu_description descriptions[LAP_GPU_API_COUNT * LAP_MAX_GPUS];
    lap_device_info gpus[LAP_GPU_API_COUNT * LAP_MAX_GPUS];
    size_t gpu_count;
    lap_device_info npu;                // if it has an id
    lap_error notes[LAP_GPU_API_COUNT]; // why each has no device
};

lap_status lap_devices_open_within(const char *limits, lap_devices **opened, lap_error *error) {
    *opened = NULL;
    lap_profile profile;
    if (limits) LAP_TRY(lap_profile_load(limits, &profile, error));
    lap_devices *devices = calloc(1, sizeof *devices);
    if (!devices) return LAP_NO_MEMORY(error);
    lap_status status = lap_cpu_open(NULL, 0, &devices->cpu, error);
    if (status != LAP_OK) {
        free(devices);
        return status;
    }
    devices->npu = lap_npu_find();
    for (size_t i = 0, count; i < LAP_GPU_API_COUNT; i++, devices->gpu_count += count)
        (void)lap_gpu_apis[i]->list(devices->descriptions + devices->gpu_count, &count, &devices->notes[i]);
    for (size_t i = 0; i < devices->gpu_count; i++) {
        if (limits) lap_gpu_limits_narrow(&devices->descriptions[i].limits, &profile.limits);
        devices->gpus[i] = lap_gpu_describe(&devices->descriptions[i]);
    }
    *opened = devices;
    return LAP_OK;
}

lap_status lap_devices_open(lap_devices **opened, lap_error *error) {
    return lap_devices_open_within(NULL, opened, error);
}

void lap_devices_close(lap_devices *devices) {
    if (devices) devices->cpu->methods->close(devices->cpu);
    free(devices);
}

const lap_device_info *lap_devices_get(const lap_devices *devices, size_t index) {
    if (index == 0) return &devices->cpu->device;
    if (index <= devices->gpu_count) return &devices->gpus[index - 1];
    return index == devices->gpu_count + 1 && devices->npu.id ? &devices->npu : NULL;
}

const char *lap_devices_note_for(const lap_devices *devices, const char *api) {
    for (size_t i = 0; api && i < LAP_GPU_API_COUNT; i++)
        if (strcmp(api, lap_gpu_apis[i]->id) == 0 && devices->notes[i].status != LAP_OK)
            return devices->notes[i].message;
    return NULL;
}

const char *lap_devices_note(const lap_devices *devices) {
    return lap_devices_note_for(devices, lap_vulkan.id);
}
