// A plug-in's buffers: in its own memory if it has methods for that, and otherwise in the host's.
#ifndef LAP_BACKEND_PLUGIN_BUFFERS_H
#define LAP_BACKEND_PLUGIN_BUFFERS_H

#include "backend/plugin/guest.h"

// Where partitions keep their temporaries. They are prepared with its buffer, so it stays while any uses it.
typedef struct lap_workspace {
    void *buffer;
    size_t bytes, users;
} lap_workspace;

typedef struct lap_guest_resident {
    lap_storage storage;
    void *buffer;
    bool is_packed, is_borrowed; // the second for a constant that is read in place
} lap_guest_resident;

// Zeroed but for the guest, it is ready.
typedef struct lap_guest_buffers {
    lap_guest *guest;
    LAP_LIST(lap_guest_resident) residents;
    lap_workspace *newest; // and largest
} lap_guest_buffers;

void lap_guest_buffers_free(lap_guest_buffers *buffers);

// The buffer of a constant or a state, filled the first time. `matrix` is NULL unless it is used as one.
lap_status lap_guest_hold(lap_guest_buffers *buffers, const lap_storage *storage,
                          const lap_plugin_tensor *matrix, void **buffer, lap_error *error);

lap_status lap_workspace_take(lap_guest_buffers *buffers, size_t bytes, lap_workspace **workspace,
                              lap_error *error);
void lap_workspace_drop(lap_guest_buffers *buffers, lap_workspace *workspace);

lap_status lap_guest_copy(lap_guest *guest, void *buffer, size_t offset, void *host, size_t bytes,
                          lap_direction direction, lap_error *error);

#endif
