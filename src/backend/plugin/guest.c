#include "backend/plugin/guest.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>

#include "base/arith.h"

#define ENTRY_POINT "lapilli_plugin"

// The table as this version of the ABI first had it.
#define SMALLEST_TABLE (offsetof(lap_plugin, rounding) + sizeof(void (*)(void)))

// The first method that the table needs and lacks, or NULL.
static const char *missing_method(const lap_plugin *t) {
    bool prepares = t->prepare || t->release;
    bool has_memory = t->allocate || t->deallocate || t->write || t->read || t->pack;
    if (!t->open) return "open";
    if (!t->close) return "close";
    if (!t->refuses) return "refuses";
    if (!t->run) return "run";
    if (prepares && !t->prepare) return "prepare";
    if (prepares && !t->release) return "release";
    if (!has_memory) return NULL;
    if (!t->allocate) return "allocate";
    if (!t->deallocate) return "deallocate";
    if (!t->write) return "write";
    return t->read ? NULL : "read";
}

static lap_status copy_table(lap_guest *guest, const lap_plugin *table, lap_error *error) {
    if (!table)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "%s offers nothing for version %d of the plug-in ABI",
                        guest->id, LAP_PLUGIN_VERSION);
    if (table->size >= offsetof(lap_plugin, open) && table->version != LAP_PLUGIN_VERSION)
        return LAP_FAIL(error, LAP_ERROR_DEVICE,
                        "%s has version %" PRIu32
                        " of the plug-in ABI, and this Lapilli has version %d; build it "
                        "with this release's lapilli/plugin.h",
                        guest->id, table->version, LAP_PLUGIN_VERSION);
    if (table->size < SMALLEST_TABLE)
        return LAP_FAIL(
            error, LAP_ERROR_DEVICE,
            "the table of %s has %zu bytes, and needs at least %zu; set its size to sizeof(lap_plugin)",
            guest->id, table->size, SMALLEST_TABLE);
    memcpy(&guest->table, table, LAP_MIN(table->size, sizeof *table));
    const char *missing = missing_method(&guest->table);
    return missing ? LAP_FAIL(error, LAP_ERROR_DEVICE, "the table of %s lacks the method '%s'", guest->id,
                              missing)
                   : LAP_OK;
}

static lap_status load(lap_guest *guest, const char *path, lap_error *error) {
    guest->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!guest->library)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "cannot load %s: %s%s", guest->id, dlerror(),
                        strchr(path, '/') ? "" : "; put ./ before the name of a file in this folder");
    __typeof__(lapilli_plugin) *enter = (__typeof__(enter))dlsym(guest->library, ENTRY_POINT);
    if (!enter)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "%s is no Lapilli plug-in: it does not export " ENTRY_POINT,
                        guest->id);
    return copy_table(guest, enter(LAP_PLUGIN_VERSION), error);
}

lap_status lap_guest_open(lap_guest *guest, const lap_accelerator_name *name,
                          const lap_plugin_request *request, lap_plugin_device *device, lap_error *error) {
    guest->id = name->id;
    LAP_TRY(load(guest, name->path, error));
    guest->is_open = guest->table.open(request, device, &guest->self, &guest->said);
    return lap_guest_check(guest, guest->is_open, "open", error);
}

void lap_guest_close(lap_guest *guest) {
    if (guest->is_open) guest->table.close(guest->self);
    if (guest->library) dlclose(guest->library);
}

lap_status lap_guest_check(lap_guest *guest, bool succeeded, const char *action, lap_error *error) {
    char *said = guest->said.message;
    if (!succeeded)
        lap_error_set(error, LAP_ERROR_DEVICE, "%s failed to %s: %.*s", guest->id, action,
                      (int)sizeof guest->said, *said ? said : "it gave no reason");
    *said = 0;
    return succeeded ? LAP_OK : LAP_ERROR_DEVICE;
}
