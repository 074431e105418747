#include "os/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include "base/arith.h"

static const char *const folders[] = {
    "",
#ifdef __APPLE__ // whose loader does not look where Homebrew and the Vulkan SDK install
    "/opt/homebrew/lib/",
    "/usr/local/lib/",
#endif
};

void *lap_library_open(const char *const *names) {
    void *library = NULL;
    for (; !library && *names; names++)
        for (size_t i = 0; !library && i < LAP_COUNT(folders); i++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s%s", folders[i], *names);
            library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        }
    return library;
}

void *lap_vulkan_library_open(void) {
    return lap_library_open((const char *const[]){"libvulkan.so.1", "libvulkan.so", "libvulkan.1.dylib",
                                                  "libMoltenVK.dylib", NULL});
}
