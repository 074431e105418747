#include <stdlib.h>

#include "backend/cpu/cpu.h"

struct lap_devices {
    lap_backend *cpu;
};

lap_status lap_devices_open(lap_devices **devices, lap_error *error) {
    lap_backend *cpu;
    LAP_TRY(lap_cpu_open(NULL, 0, &cpu, error));
    *devices = calloc(1, sizeof **devices);
    if (!*devices) return LAP_NO_MEMORY(error);
    (*devices)->cpu = cpu;
    return LAP_OK;
}

void lap_devices_close(lap_devices *devices) {
    if (devices) devices->cpu->methods->close(devices->cpu);
    free(devices);
}

const lap_device_info *lap_devices_get(const lap_devices *devices, size_t index) {
    return index == 0 ? &devices->cpu->device : NULL;
}

const char *lap_devices_note(const lap_devices *devices) {
    (void)devices;
    return "this build has no Vulkan back end";
}

const char *lap_gpu_kernel_name(size_t index) {
    (void)index;
    return NULL;
}
