// An OpenCL library of the kind that a Pixel has, which hands out its functions only once it is switched on.
// It passes calls on to libOpenCL.so.1, but for the faults that FAULT lists.
//
//     old          its devices have version 1.1
//     hardware     they are GPUs
//     cramped      a kernel is allowed 128 threads
//     untimed      no queue can be timed
//     compiler     no source compiles
//     binaries     no binary loads
//     full         no buffer of the device's can be allocated
//     lost, hang   commands fail, or never end
//
// TRACE names a file that gets a line for each source that it is given.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(cl##name) *)dlsym(real, "cl" #name))

EXPORT void enableOpenCL(void);
EXPORT void *loadOpenCLPointer(const char *name);

static void *real;

static bool has(const char *fault) {
    const char *faults = getenv("FAULT");
    return faults && strstr(faults, fault);
}

static cl_int GetDeviceInfo(cl_device_id device, cl_device_info what, size_t size, void *value,
                            size_t *used) {
    cl_int result = REAL(GetDeviceInfo)(device, what, size, value, used);
    if (value && what == CL_DEVICE_VERSION && has("old")) snprintf(value, size, "OpenCL 1.1 ");
    if (value && what == CL_DEVICE_TYPE && has("hardware")) *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    return result;
}

static cl_int GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what,
                                     size_t size, void *value, size_t *used) {
    cl_int result = REAL(GetKernelWorkGroupInfo)(kernel, device, what, size, value, used);
    if (what == CL_KERNEL_WORK_GROUP_SIZE && has("cramped")) *(size_t *)value = 128;
    return result;
}

static cl_program CreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                          const size_t *lengths, cl_int *result) {
    const char *path = getenv("TRACE"), *broken = "#error out of order\n";
    FILE *file = path ? fopen(path, "a") : NULL;
    if (file) {
        fprintf(file, "%.*s\n", (int)strcspn(*sources, "\n"), *sources);
        fclose(file);
    }
    return REAL(CreateProgramWithSource)(context, count, has("compiler") ? &broken : sources, lengths,
                                         result);
}

static cl_program CreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                          const size_t *lengths, const unsigned char **binaries,
                                          cl_int *states, cl_int *result) {
    return has("binaries")
               ? NULL
               : REAL(CreateProgramWithBinary)(context, count, devices, lengths, binaries, states, result);
}

static cl_mem CreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *result) {
    if (!has("full") || flags & CL_MEM_ALLOC_HOST_PTR)
        return REAL(CreateBuffer)(context, flags, size, host, result);
    *result = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
}

static cl_command_queue CreateCommandQueue(cl_context context, cl_device_id device,
                                           cl_command_queue_properties properties, cl_int *result) {
    return REAL(CreateCommandQueue)(context, properties && has("untimed") ? NULL : device, properties,
                                    result);
}

static cl_int GetEventInfo(cl_event event, cl_event_info what, size_t size, void *value, size_t *used) {
    cl_int result = REAL(GetEventInfo)(event, what, size, value, used);
    if (has("lost")) *(cl_int *)value = CL_OUT_OF_RESOURCES;
    if (has("hang")) *(cl_int *)value = CL_RUNNING;
    return result;
}

void enableOpenCL(void) {
    real = dlopen("libOpenCL.so.1", RTLD_NOW);
}

void *loadOpenCLPointer(const char *name) {
#define OWN(function) \
    if (strcmp(name, "cl" #function) == 0) return (void *)(function)
    OWN(GetDeviceInfo);
    OWN(GetKernelWorkGroupInfo);
    OWN(CreateProgramWithSource);
    OWN(CreateProgramWithBinary);
    OWN(CreateBuffer);
    OWN(CreateCommandQueue);
    OWN(GetEventInfo);
    return real ? dlsym(real, name) : NULL;
}
