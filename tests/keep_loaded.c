// Linked into every program of a sanitizer build. What a driver keeps in its globals, as Mesa does on AMD's
// processors, would look leaked once the driver was unloaded, and the report could not name it.
#include <dlfcn.h>

__attribute__((visibility("default"))) int dlclose(void *handle) {
    (void)handle;
    return 0;
}
