#include "backend/plugin/buffers.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

static bool has_own_memory(const lap_guest *guest) {
    return guest->table.allocate != NULL;
}

static lap_status allocate(lap_guest *guest, size_t bytes, void **buffer, lap_error *error) {
    bytes = LAP_MAX(bytes, 1);
    if (!has_own_memory(guest)) {
        *buffer = calloc(1, bytes);
        return *buffer ? LAP_OK : LAP_NO_MEMORY(error);
    }
    *buffer = NULL;
    bool done = guest->table.allocate(guest->self, bytes, buffer, &guest->said);
    lap_error failure;
    if (lap_guest_check(guest, done && *buffer, "allocate a buffer", &failure) == LAP_OK) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_MEMORY, "%s", failure.message);
}

static void deallocate(lap_guest *guest, void *buffer) {
    if (has_own_memory(guest))
        guest->table.deallocate(guest->self, buffer);
    else
        free(buffer);
}

lap_status lap_guest_copy(lap_guest *guest, void *buffer, size_t offset, void *host, size_t bytes,
                          lap_direction direction, lap_error *error) {
    bool reads = direction == LAP_TO_HOST;
    if (!bytes) return LAP_OK;
    if (!has_own_memory(guest)) {
        char *own = (char *)buffer + offset;
        memcpy(reads ? host : own, reads ? own : host, bytes);
        return LAP_OK;
    }
    bool done = reads ? guest->table.read(guest->self, buffer, offset, host, bytes, &guest->said)
                      : guest->table.write(guest->self, buffer, offset, host, bytes, &guest->said);
    return lap_guest_check(guest, done, reads ? "read a buffer" : "write a buffer", error);
}

// What a state starts as, or the rows of a matrix that its file has in another form.
static void *make_contents(const lap_storage *storage) {
    const lap_tensor *matrix = &storage->constant;
    char *contents = calloc(1, LAP_MAX(storage->bytes, 1));
    if (!contents) return NULL;
    if (storage->kind == LAP_STATE)
        lap_state_first_contents(storage, contents);
    else if (matrix->source)
        for (size_t row = 0; row < (size_t)matrix->shape.size[0]; row++)
            lap_tensor_copy_row(matrix, row,
                                contents + row * lap_type_bytes(matrix->type, (size_t)matrix->shape.size[1]));
    return contents;
}

static lap_status upload(lap_guest *guest, lap_guest_resident *r, const lap_plugin_tensor *matrix,
                         void *contents, lap_error *error) {
    if (r->is_packed) {
        bool done = guest->table.pack(guest->self, matrix, contents, &r->buffer, &guest->said);
        return lap_guest_check(guest, done && r->buffer, "pack a matrix", error);
    }
    LAP_TRY(allocate(guest, r->storage.bytes, &r->buffer, error));
    lap_status status = lap_guest_copy(guest, r->buffer, 0, contents, r->storage.bytes, LAP_TO_DEVICE, error);
    if (status != LAP_OK) deallocate(guest, r->buffer);
    return status;
}

static lap_status fill(lap_guest *guest, lap_guest_resident *r, const lap_plugin_tensor *matrix,
                       lap_error *error) {
    const lap_tensor *constant = &r->storage.constant;
    bool in_place = r->storage.kind == LAP_CONSTANT && constant->data;
    void *contents = in_place ? (void *)constant->data : make_contents(&r->storage);
    if (!contents) return LAP_NO_MEMORY(error);
    lap_status status = LAP_OK;
    if (has_own_memory(guest)) {
        status = upload(guest, r, matrix, contents, error);
        if (!in_place) free(contents);
    } else {
        r->buffer = contents;
        r->is_borrowed = in_place;
    }
    if (matrix && !r->is_borrowed) lap_tensor_release(constant, constant->shape.size[0]);
    return status;
}

lap_status lap_guest_hold(lap_guest_buffers *buffers, const lap_storage *storage,
                          const lap_plugin_tensor *matrix, void **buffer, lap_error *error) {
    lap_guest_resident wanted = {*storage, .is_packed = matrix && buffers->guest->table.pack};
    for (size_t i = 0; i < buffers->residents.count; i++) {
        const lap_guest_resident *r = &buffers->residents.items[i];
        if (r->is_packed != wanted.is_packed || !lap_storage_is_same(&r->storage, storage)) continue;
        *buffer = r->buffer;
        if (r->storage.bytes == storage->bytes) return LAP_OK;
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "state %zu has two different sizes", storage->slot);
    }
    if (!LAP_RESERVE(&buffers->residents, 1)) return LAP_NO_MEMORY(error);
    LAP_TRY(fill(buffers->guest, &wanted, matrix, error));
    buffers->residents.items[buffers->residents.count++] = wanted;
    *buffer = wanted.buffer;
    return LAP_OK;
}

void lap_workspace_drop(lap_guest_buffers *buffers, lap_workspace *workspace) {
    if (!workspace || --workspace->users) return;
    deallocate(buffers->guest, workspace->buffer);
    free(workspace);
}

static lap_status grow(lap_guest_buffers *buffers, size_t bytes, lap_error *error) {
    lap_workspace_drop(buffers, buffers->newest);
    buffers->newest = NULL;
    lap_workspace *made = malloc(sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    *made = (lap_workspace){.bytes = bytes, .users = 1};
    lap_status status = allocate(buffers->guest, bytes, &made->buffer, error);
    if (status == LAP_OK)
        buffers->newest = made;
    else
        free(made);
    return status;
}

lap_status lap_workspace_take(lap_guest_buffers *buffers, size_t bytes, lap_workspace **workspace,
                              lap_error *error) {
    if (!buffers->newest || buffers->newest->bytes < bytes) LAP_TRY(grow(buffers, bytes, error));
    *workspace = buffers->newest;
    buffers->newest->users++;
    return LAP_OK;
}

void lap_guest_buffers_free(lap_guest_buffers *buffers) {
    lap_workspace_drop(buffers, buffers->newest);
    for (size_t i = 0; i < buffers->residents.count; i++)
        if (!buffers->residents.items[i].is_borrowed)
            deallocate(buffers->guest, buffers->residents.items[i].buffer);
    free(buffers->residents.items);
}
