#include <dlfcn.h>
#include <string.h>

#include "backend/gpu/vulkan/internal.h"
#include "base/arith.h"
#include "os/library.h"

enum { MOST_EXTENSIONS = 128 };

#if defined(__ANDROID__) || defined(__APPLE__)
#define LOADER "its loader"
#else
#define LOADER "libvulkan.so.1"
#endif

lap_status lap_vk_check(VkResult result, const char *do_what, lap_error *error) {
    switch (result) {
    case VK_SUCCESS: return LAP_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return LAP_FAIL(error, LAP_ERROR_MEMORY, "Vulkan cannot %s: out of memory", do_what);
    case VK_ERROR_TOO_MANY_OBJECTS:
    case VK_ERROR_MEMORY_MAP_FAILED:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return LAP_FAIL(error, LAP_ERROR_MEMORY, "Vulkan cannot %s: " LAP_GPU_FULL, do_what);
    case VK_ERROR_DEVICE_LOST:
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "Vulkan cannot %s: " LAP_GPU_RESET, do_what);
    case VK_TIMEOUT: return LAP_FAIL(error, LAP_ERROR_DEVICE, "Vulkan cannot %s: " LAP_GPU_LATE, do_what);
    default:
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "Vulkan cannot %s: the driver gave error %d", do_what,
                        result);
    }
}

static lap_status open_loader(lap_vk_instance *vk, lap_error *error) {
    vk->library = lap_vulkan_library_open();
    void *entry = vk->library ? dlsym(vk->library, "vkGetInstanceProcAddr") : NULL;
    if (!entry)
        return LAP_FAIL(error, LAP_ERROR_DEVICE,
                        "no Vulkan driver was found, as " LOADER " is missing; " LAP_VK_ADVICE);
    memcpy(&vk->GetInstanceProcAddr, &entry, sizeof entry);
    return LAP_OK;
}

static bool offers(const lap_vk_instance *vk, const char *extension) {
    PFN_vkEnumerateInstanceExtensionProperties list =
        (PFN_vkEnumerateInstanceExtensionProperties)vk->GetInstanceProcAddr(
            NULL, "vkEnumerateInstanceExtensionProperties");
    VkExtensionProperties all[MOST_EXTENSIONS];
    uint32_t count = LAP_COUNT(all);
    if (!list || list(NULL, &count, all) < VK_SUCCESS) return false;
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(all[i].extensionName, extension) == 0) return true;
    return false;
}

static lap_status create_instance(lap_vk_instance *vk, lap_error *error) {
    PFN_vkEnumerateInstanceVersion get_version =
        (PFN_vkEnumerateInstanceVersion)vk->GetInstanceProcAddr(NULL, "vkEnumerateInstanceVersion");
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)vk->GetInstanceProcAddr(NULL, "vkCreateInstance");
    if (!get_version || !create || get_version(&vk->version) != VK_SUCCESS ||
        vk->version < VK_API_VERSION_1_1)
        return LAP_FAIL(error, LAP_ERROR_DEVICE,
                        "the Vulkan loader is older than 1.1; update it or use the CPU");
    vk->version = LAP_MIN(vk->version, VK_API_VERSION_1_2);

    VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Lapilli", .apiVersion = vk->version};
    // A loader hides MoltenVK unless it is asked for drivers that leave out parts of graphics.
    const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    if (offers(vk, portability)) {
        info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
        info.enabledExtensionCount = 1;
        info.ppEnabledExtensionNames = &portability;
    }
    VkInstance handle;
    VkResult result = create(&info, NULL, &handle);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "no Vulkan driver was found; " LAP_VK_ADVICE);
    LAP_TRY(lap_vk_check(result, "start", error));
    vk->handle = handle;
    return LAP_OK;
}

lap_status lap_vk_instance_open(lap_vk_instance *vk, lap_error *error) {
    *vk = (lap_vk_instance){0};
    LAP_TRY(open_loader(vk, error));
    LAP_TRY(create_instance(vk, error));
    bool complete = true;
#define X(name)                                                               \
    vk->name = (PFN_vk##name)vk->GetInstanceProcAddr(vk->handle, "vk" #name); \
    complete &= vk->name != NULL;
    LAP_VULKAN_FUNCTIONS(X)
#undef X
    return complete ? LAP_OK
                    : LAP_FAIL(error, LAP_ERROR_DEVICE, "the Vulkan driver lacks functions of Vulkan 1.1");
}

void lap_vk_instance_close(lap_vk_instance *vk) {
    if (vk->handle && vk->DestroyInstance) vk->DestroyInstance(vk->handle, NULL);
    if (vk->library) dlclose(vk->library);
}
