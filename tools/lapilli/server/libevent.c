#include "server/libevent.h"

#include <dlfcn.h>

#include "os/library.h"

#define LOAD(name) loaded = loaded && (*(void **)&libevent->name = dlsym(library, #name));

lap_status lap_libevent_load(lap_libevent *libevent, lap_error *error) {
    void *library = lap_library_open(
        (const char *const[]){"libevent_core-2.1.so.7", "libevent_core.so", "libevent_core.dylib", NULL});
    bool loaded = library != NULL;
    LAP_LIBEVENT_FUNCTIONS(LOAD)
    if (loaded) return LAP_OK;
    return LAP_FAIL(
        error, LAP_ERROR_UNSUPPORTED,
        "the server needs libevent; install it" LAP_PACKAGE("libevent-core-2.1-7", "libevent", "libevent"));
}
