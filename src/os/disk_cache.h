// Files that only save time, such as compiled shaders. A damaged one counts as missing, and a failure to
// write one is no error. Several processes may use one at once.
#ifndef LAP_OS_DISK_CACHE_H
#define LAP_OS_DISK_CACHE_H

#include "base/arena.h"
#include "base/list.h"

enum { LAP_MAX_DISK_CACHE_BYTES = 64 << 20 };

// The file for a kind of thing and a key. `folder` means what lap_context_options.cache_folder does. NULL,
// which the other two accept, if there is no place for it.
const char *lap_disk_cache_path(lap_arena *arena, const char *folder, const char *kind, const void *key,
                                size_t key_size);

// Leaves `contents` empty if there are none. The caller frees its items.
void lap_disk_cache_read(const char *path, lap_bytes *contents);
void lap_disk_cache_write(const char *path, const void *data, size_t size);

#endif
