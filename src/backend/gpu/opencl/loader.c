// Finds an OpenCL library. Android has no standard one, so each vendor's place is tried.
#include <dlfcn.h>
#include <stdlib.h>

#include "backend/gpu/opencl/internal.h"

#if UINTPTR_MAX > UINT32_MAX
#define LIB "lib64"
#else
#define LIB "lib"
#endif

#ifdef __ANDROID__
#define ADVICE \
    "an app must declare libOpenCL.so with uses-native-library in its manifest, and not every phone has it"
#elif defined(__APPLE__)
#define ADVICE "use Vulkan through MoltenVK, or the CPU"
#else
#define ADVICE "install your GPU's, or name its library with LAPILLI_OPENCL"
#endif

static const char *const libraries[] = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "/vendor/" LIB "/libOpenCL.so",
    "/system/vendor/" LIB "/libOpenCL.so",
    "libOpenCL-pixel.so",
    "/vendor/" LIB "/egl/libGLES_mali.so",
    "libGLES_mali.so",
    "libmali.so",
    "libPVROCL.so",
};

lap_status lap_cl_check(cl_int result, const char *do_what, lap_error *error) {
    switch (result) {
    case CL_SUCCESS: return LAP_OK;
    case CL_OUT_OF_HOST_MEMORY:
        return LAP_FAIL(error, LAP_ERROR_MEMORY, "OpenCL cannot %s: out of memory", do_what);
    case CL_INVALID_BUFFER_SIZE:
    case CL_MAP_FAILURE:
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
        return LAP_FAIL(error, LAP_ERROR_MEMORY, "OpenCL cannot %s: " LAP_GPU_FULL, do_what);
    case LAP_CL_TIMEOUT: return LAP_FAIL(error, LAP_ERROR_DEVICE, "OpenCL cannot %s: " LAP_GPU_LATE, do_what);
    default:
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "OpenCL cannot %s: the driver gave error %d", do_what,
                        result);
    }
}

// `pointer` is the address of a pointer to a function.
static bool set_function(void *pointer, void *entry) {
    memcpy(pointer, &entry, sizeof entry);
    return entry != NULL;
}

// A Pixel's library must be switched on, and hands out its functions itself.
static bool bind_all(void *library, lap_cl *cl) {
    void (*enable)(void);
    void *(*find)(const char *name);
    if (set_function((void *)&enable, dlsym(library, "enableOpenCL"))) enable();
    set_function((void *)&find, dlsym(library, "loadOpenCLPointer"));
    bool complete = true;
#define X(name) \
    complete &= set_function((void *)&cl->name, find ? find("cl" #name) : dlsym(library, "cl" #name));
    LAP_OPENCL_FUNCTIONS(X)
#undef X
    return complete;
}

// A library stays loaded, since drivers leave threads running in it.
lap_status lap_cl_load(lap_cl *cl, lap_status (*use)(void *user, lap_error *error), void *user,
                       lap_error *error) {
    const char *named = getenv("LAPILLI_OPENCL");
    if (named && !*named)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "OpenCL is switched off, since LAPILLI_OPENCL is empty");
    lap_status status =
        LAP_FAIL(error, LAP_ERROR_DEVICE, "no OpenCL driver was found, as %.300s cannot be loaded; " ADVICE,
                 named ? named : libraries[0]);
    for (size_t i = 0; status != LAP_OK && i < (named ? 1 : LAP_COUNT(libraries)); i++) {
        const char *name = named ? named : libraries[i];
        void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
        if (!library) continue;
        status = bind_all(library, cl)
                     ? use(user, error)
                     : LAP_FAIL(error, LAP_ERROR_DEVICE, "%.300s lacks functions of OpenCL 1.2", name);
        dlclose(library);
    }
    return status;
}
