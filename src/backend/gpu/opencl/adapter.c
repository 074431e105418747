// Finds the devices of every platform, and what each can do.
#include <stdio.h>
#include <stdlib.h>

#include "backend/gpu/opencl/internal.h"
#include "base/hash.h"
#include "os/signals.h"

enum {
    // A kernel's own limit is known only once it is compiled, and many drivers put every kernel's here.
    MOST_THREADS = 256,
    BINDINGS = 16, // no limit but the arguments' size, which has room for more
};

typedef struct text {
    char text[256];
} text;

static text text_of(const lap_cl *cl, cl_device_id device, cl_device_info what) {
    text out = {""};
    (void)cl->GetDeviceInfo(device, what, sizeof out.text - 1, out.text, NULL);
    return out;
}

// Of any width, on a little-endian host.
static uint64_t number_of(const lap_cl *cl, cl_device_id device, cl_device_info what) {
    uint64_t number = 0;
    size_t size = 0;
    if (cl->GetDeviceInfo(device, what, 0, NULL, &size) == CL_SUCCESS && size <= sizeof number)
        (void)cl->GetDeviceInfo(device, what, size, &number, NULL);
    return number;
}

// The version reads "OpenCL 1.2 ...".
static bool is_usable(const lap_cl *cl, cl_device_id device) {
    return strcmp(text_of(cl, device, CL_DEVICE_VERSION).text, "OpenCL 1.2") >= 0 &&
           number_of(cl, device, CL_DEVICE_AVAILABLE) && number_of(cl, device, CL_DEVICE_COMPILER_AVAILABLE);
}

static uint32_t count_threads(const lap_cl *cl, cl_device_id device) {
    size_t along[8] = {0};
    (void)cl->GetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof along, along, NULL);
    uint64_t in_all = number_of(cl, device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    return (uint32_t)LAP_MIN(LAP_MIN(in_all, along[0]), MOST_THREADS);
}

// Arm's own driver gives no PCI vendor.
static uint64_t vendor_of(const lap_cl *cl, cl_device_id device, const char *name) {
    if (strstr(name, "Mali")) return LAP_VENDOR_ARM;
    return strstr(name, "V3D") ? LAP_VENDOR_BROADCOM : number_of(cl, device, CL_DEVICE_VENDOR_ID);
}

static void describe(const lap_cl *cl, cl_platform_id platform, cl_device_id device,
                     lap_gpu_description *out) {
    text maker = {""}, version = text_of(cl, device, CL_DEVICE_VERSION);
    (void)cl->GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof maker.text - 1, maker.text, NULL);
    snprintf(out->name, sizeof out->name, "%s", text_of(cl, device, CL_DEVICE_NAME).text);
    snprintf(out->driver, sizeof out->driver, "%s %s", maker.text,
             text_of(cl, device, CL_DRIVER_VERSION).text);
    out->software = number_of(cl, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    out->identity =
        lap_hash_text(lap_hash_text(lap_hash_text(sizeof(void *), out->name), out->driver), version.text);

    uint64_t allocation = number_of(cl, device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    lap_cl_dots dots = lap_cl_find_dots(cl, device, out->software);
    out->limits = (lap_gpu_limits){
        .memory_bytes = number_of(cl, device, CL_DEVICE_GLOBAL_MEM_SIZE),
        .binding_bytes = lap_gpu_binding_bytes(allocation, allocation),
        .allocation_bytes = allocation,
        .shared_bytes = (uint32_t)LAP_MIN(number_of(cl, device, CL_DEVICE_LOCAL_MEM_SIZE), UINT32_MAX),
        .invocations = count_threads(cl, device),
        .bindings = BINDINGS,
        .subgroup_size = 1,
        .signed_dots = dots.is_signed,
        .mixed_dots = dots.is_mixed,
        .timestamps = number_of(cl, device, CL_DEVICE_QUEUE_PROPERTIES) & CL_QUEUE_PROFILING_ENABLE,
        .discrete = !out->software && !number_of(cl, device, CL_DEVICE_HOST_UNIFIED_MEMORY),
    };
    lap_gpu_limits_for_vendor(&out->limits, vendor_of(cl, device, out->name));
}

// Gives the number of devices that it saw, usable or not.
static size_t add_platform(lap_cl_adapters *adapters, cl_platform_id platform) {
    const lap_cl *cl = &adapters->cl;
    cl_device_id devices[LAP_MAX_GPUS];
    cl_uint count = 0;
    if (cl->GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, LAP_MAX_GPUS, devices, &count) != CL_SUCCESS) return 0;
    for (cl_uint i = 0; i < LAP_MIN(count, LAP_MAX_GPUS) && adapters->count < LAP_MAX_GPUS; i++) {
        if (!is_usable(cl, devices[i])) continue;
        lap_gpu_description *description = &adapters->descriptions[adapters->count];
        describe(cl, platform, devices[i], description);
        snprintf(description->id, sizeof description->id, "opencl:%u", (unsigned)adapters->count);
        adapters->handles[adapters->count++] = devices[i];
    }
    return count;
}

static lap_status add_platforms(void *user, lap_error *error) {
    lap_cl_adapters *adapters = user;
    cl_platform_id platforms[LAP_MAX_GPUS];
    cl_uint count = 0;
    size_t seen = 0;
    if (adapters->cl.GetPlatformIDs(LAP_MAX_GPUS, platforms, &count) != CL_SUCCESS) count = 0;
    for (cl_uint i = 0; i < LAP_MIN(count, LAP_MAX_GPUS); i++) seen += add_platform(adapters, platforms[i]);
    if (adapters->count) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE,
                    seen ? "no OpenCL device has version 1.2 and a compiler; update the driver or use the CPU"
                         : "no OpenCL driver found a device; use one that is made for this GPU, or the CPU");
}

lap_status lap_cl_find_adapters(lap_cl_adapters *adapters, lap_error *error) {
    lap_error failure; // one library's may come before another's success
    adapters->count = 0;
    lap_signal_handlers handlers;
    lap_signals_save(&handlers);
    lap_status status = lap_cl_load(&adapters->cl, add_platforms, adapters, &failure);
    lap_signals_restore(&handlers);
    return status == LAP_OK ? LAP_OK : LAP_FAIL_AS(error, failure);
}
