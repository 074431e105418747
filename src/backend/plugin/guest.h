// A plug-in's library, loaded and checked, and an instance of it.
#ifndef LAP_BACKEND_PLUGIN_GUEST_H
#define LAP_BACKEND_PLUGIN_GUEST_H

#include "backend/accelerator.h"
#include "lapilli/plugin.h"

typedef struct lap_guest {
    const char *id;
    void *library;
    lap_plugin table; // a copy
    void *self;
    bool is_open;
    lap_plugin_error said; // for every call; empty between them
} lap_guest;

// The guest starts zeroed. Close it after a failure too.
lap_status lap_guest_open(lap_guest *guest, const lap_accelerator_name *name,
                          const lap_plugin_request *request, lap_plugin_device *device, lap_error *error);
void lap_guest_close(lap_guest *guest);

// Turns what a method has returned and said into a status. `action` follows "failed to".
lap_status lap_guest_check(lap_guest *guest, bool succeeded, const char *action, lap_error *error);

#endif
