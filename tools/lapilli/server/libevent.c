#include "server/libevent.h"

#include <dlfcn.h>

#define LOAD(name) loaded = loaded && (*(void **)&libevent->name = dlsym(library, #name));

lap_status lap_libevent_load(lap_libevent *libevent, lap_error *error) {
    void *library = dlopen("libevent_core-2.1.so.7", RTLD_NOW);
    if (!library) library = dlopen("libevent_core.so", RTLD_NOW);
    bool loaded = library != NULL;
    LAP_LIBEVENT_FUNCTIONS(LOAD)
    if (loaded) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "the server needs libevent; install it (Debian: libevent-core-2.1-7)");
}
