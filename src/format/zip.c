#include "format/zip.h"

#include <stdlib.h>
#include <string.h>

#include "base/cursor.h"
#include "format/checks.h"

enum {
    LOCAL_HEADER = 0x04034b50,
    DIRECTORY_ENTRY = 0x02014b50,
    END = 0x06054b50,
    END64 = 0x06064b50,
    END64_LOCATOR = 0x07064b50,
};
enum {
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    ZIP64_FIELD = 1,
    ENCRYPTED = 1,
    MAX_ENTRIES = 2 * LAP_MAX_TENSORS
};

// A cursor just after the signature at `offset`; it has failed if the signature is not there.
static lap_cursor record_at(const lap_cursor *file, uint64_t offset, uint32_t signature) {
    lap_cursor record = lap_cursor_at(file->data, file->size, offset);
    if (lap_take_u32(&record) != signature) record.failed = true;
    return record;
}

// The last record comes before a comment of unknown length.
static bool find_end(const lap_cursor *file, size_t *offset) {
    for (size_t back = END_BYTES; back <= file->size && back <= END_BYTES + UINT16_MAX; back++) {
        *offset = file->size - back;
        if (!record_at(file, *offset, END).failed) return true;
    }
    return false;
}

static lap_status find_directory(const lap_cursor *file, uint64_t *offset, uint64_t *count,
                                 lap_error *error) {
    size_t end_offset;
    if (!find_end(file, &end_offset))
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "the file is truncated (the table at its end is missing); download it again");
    lap_cursor end = record_at(file, end_offset, END);
    lap_take(&end, 6); // disks
    *count = lap_take_u16(&end);
    lap_take_u32(&end); // the directory's size
    *offset = lap_take_u32(&end);

    lap_cursor locator = record_at(file, (uint64_t)end_offset - LOCATOR_BYTES, END64_LOCATOR);
    if (locator.failed) return LAP_OK;
    lap_take_u32(&locator); // a disk
    end = record_at(file, lap_take_u64(&locator), END64);
    lap_take(&end, 28); // its size, versions and disks
    *count = lap_take_u64(&end);
    lap_take_u64(&end); // the directory's size
    *offset = lap_take_u64(&end);
    return end.failed ? LAP_DAMAGED(error, "its zip64 record is missing") : LAP_OK;
}

// What follows the header of the zip64 field among an entry's extra fields.
static lap_cursor find_zip64_field(lap_cursor extra) {
    while (lap_cursor_left(&extra) && lap_take_u16(&extra) != ZIP64_FIELD)
        lap_take(&extra, lap_take_u16(&extra));
    lap_take_u16(&extra);
    return extra;
}

// A number too large for its 32 bits is the next one in the zip64 field.
static uint64_t widen(uint32_t number, lap_cursor *zip64) {
    return number == UINT32_MAX ? lap_take_u64(zip64) : number;
}

static const uint8_t *find_data(const lap_cursor *file, uint64_t header_offset, uint64_t size) {
    lap_cursor header = record_at(file, header_offset, LOCAL_HEADER);
    lap_take(&header, 22); // what the directory repeats
    size_t name_length = lap_take_u16(&header), extra_length = lap_take_u16(&header);
    lap_take(&header, name_length + extra_length);
    return lap_take(&header, size);
}

static lap_status read_entry(lap_arena *arena, lap_cursor *in, lap_zip_entry *entry, lap_error *error) {
    uint32_t signature = lap_take_u32(in);
    lap_take(in, 4); // versions
    uint16_t flags = lap_take_u16(in), method = lap_take_u16(in);
    lap_take(in, 8); // time and checksum
    uint32_t packed_size = lap_take_u32(in), short_size = lap_take_u32(in);
    size_t name_length = lap_take_u16(in), extra_length = lap_take_u16(in), comment_length = lap_take_u16(in);
    lap_take(in, 8); // disk and attributes
    uint32_t header_offset = lap_take_u32(in);
    const uint8_t *name = lap_take(in, name_length), *extra = lap_take(in, extra_length);
    lap_take(in, comment_length);
    if (in->failed || signature != DIRECTORY_ENTRY) return LAP_DAMAGED(error, "its zip directory is invalid");
    LAP_TRY(lap_read_name(arena, name, name_length, &entry->name, error));
    if (method != 0 || flags & ENCRYPTED)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "zip entry '%s' is compressed or encrypted; use the file as torch.save wrote it",
                        entry->name);

    lap_cursor zip64 = find_zip64_field(lap_cursor_at(extra, extra_length, 0));
    uint64_t size = widen(short_size, &zip64);
    bool stored = widen(packed_size, &zip64) == size;
    entry->data = find_data(in, widen(header_offset, &zip64), size);
    entry->size = (size_t)size;
    return stored && entry->data ? LAP_OK : LAP_DAMAGED(error, "zip entry '%s' is invalid", entry->name);
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const lap_zip_entry *)a)->name, ((const lap_zip_entry *)b)->name);
}

bool lap_is_zip(const uint8_t *data, size_t size) {
    return !record_at(&(lap_cursor){.data = data, .size = size}, 0, LOCAL_HEADER).failed;
}

lap_status lap_zip_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_zip *zip, lap_error *error) {
    uint64_t offset, count;
    LAP_TRY(find_directory(&(lap_cursor){.data = data, .size = size}, &offset, &count, error));
    if (count > MAX_ENTRIES) return LAP_DAMAGED(error, "it lists more than %d zip entries", MAX_ENTRIES);
    lap_zip_entry *entries = LAP_NEW(arena, lap_zip_entry, (size_t)count);
    if (!entries) return LAP_NO_MEMORY(error);
    lap_cursor directory = lap_cursor_at(data, size, offset);
    for (size_t i = 0; i < count; i++) LAP_TRY(read_entry(arena, &directory, &entries[i], error));
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < count; i++)
        if (compare_entries(&entries[i - 1], &entries[i]) == 0)
            return LAP_DAMAGED(error, "it has the zip entry '%s' twice", entries[i].name);
    *zip = (lap_zip){entries, (size_t)count};
    return LAP_OK;
}

const lap_zip_entry *lap_zip_find(const lap_zip *zip, const char *name) {
    return bsearch(&(lap_zip_entry){.name = name}, zip->entries, zip->count, sizeof *zip->entries,
                   compare_entries);
}
