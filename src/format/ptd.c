#include "format/ptd.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/cursor.h"

// The numbers of the fields in each table of the FlatBuffer's schema.
enum { FILE_VERSION, FILE_SEGMENTS, FILE_ENTRIES };
enum { SEGMENT_OFFSET, SEGMENT_SIZE };
enum { ENTRY_KEY, ENTRY_SEGMENT, ENTRY_LAYOUT };
enum { LAYOUT_DTYPE, LAYOUT_SIZES };

enum { HEADER_BYTES = 48, MAX_ENTRIES = 1 << 20 };

lap_status lap_segment_at(const lap_segments *segments, uint64_t index, lap_region *bytes, lap_error *error) {
    if (index >= segments->table.count) return LAP_DAMAGED(error, "it refers to a segment that it lacks");
    lap_flat_table segment = lap_flat_table_at(segments->table, (size_t)index);
    uint64_t offset = lap_flat_unsigned(segment, SEGMENT_OFFSET, 8);
    uint64_t size = lap_flat_unsigned(segment, SEGMENT_SIZE, 8);
    if (segment.flat->failed || !LAP_ADD(offset, segments->base, &offset)) return LAP_MISPLACED(error);
    if (size == 0) offset = 0; // the padding before it may not have been written
    if (size > 0 && segments->base == 0) return LAP_DAMAGED(error, "its header does not place its segments");
    LAP_TRY(lap_check_range(offset, size, segments->file.size, error));
    *bytes = (lap_region){segments->file.data + offset, (size_t)size};
    return LAP_OK;
}

lap_status lap_read_sizes(lap_flat_table table, int field, lap_shape *shape, lap_error *error) {
    lap_flat_vector sizes = lap_flat_numbers(table, field, 4);
    if (sizes.count > LAP_MAX_RANK)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "a tensor has %zu axes, and the limit is %d",
                        sizes.count, LAP_MAX_RANK);
    *shape = (lap_shape){.rank = (int)sizes.count};
    for (size_t i = 0; i < sizes.count; i++) shape->size[i] = lap_flat_signed_at(sizes, i);
    return LAP_OK;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const lap_named *)a)->key, ((const lap_named *)b)->key);
}

static lap_status read_entry(lap_flat_table table, const lap_segments *segments, lap_named *entry,
                             lap_error *error) {
    lap_flat_table layout = lap_flat_child(table, ENTRY_LAYOUT);
    *entry = (lap_named){.key = lap_flat_text(table, ENTRY_KEY),
                         .is_tensor = layout.at != 0,
                         .dtype = (int)lap_flat_signed(layout, LAYOUT_DTYPE, 1)};
    LAP_TRY(lap_read_sizes(layout, LAYOUT_SIZES, &entry->shape, error));
    return lap_segment_at(segments, lap_flat_unsigned(table, ENTRY_SEGMENT, 4), &entry->bytes, error);
}

lap_status lap_named_add(lap_named_data *named, lap_flat_vector entries, const lap_segments *segments,
                         lap_error *error) {
    if (entries.flat->failed) return LAP_MISPLACED(error);
    if (entries.count == 0) return LAP_OK;
    if (entries.count > MAX_ENTRIES) return LAP_DAMAGED(error, "it lists more than %d keys", MAX_ENTRIES);
    if (!LAP_RESERVE(named, entries.count)) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < entries.count; i++)
        LAP_TRY(read_entry(lap_flat_table_at(entries, i), segments, &named->items[named->count + i], error));
    named->count += entries.count;
    qsort(named->items, named->count, sizeof *named->items, compare_keys);
    for (size_t i = 1; i < named->count; i++)
        if (compare_keys(&named->items[i - 1], &named->items[i]) == 0)
            return LAP_FAIL(error, LAP_ERROR_FORMAT, "the data '%.200s' is given twice", named->items[i].key);
    return LAP_OK;
}

const lap_named *lap_named_find(const lap_named_data *named, const char *key) {
    if (named->count == 0) return NULL;
    return bsearch(&(lap_named){.key = key}, named->items, named->count, sizeof *named->items, compare_keys);
}

lap_status lap_ptd_parse(lap_region file, lap_named_data *named, lap_error *error) {
    if (file.size < 8 || memcmp(file.data + 4, "FT01", 4) != 0)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "it is not an ExecuTorch data file (.ptd)");
    if (file.size < HEADER_BYTES) return LAP_TRUNCATED(error);
    if (memcmp(file.data + 8, "FH01", 4) != 0) return LAP_DAMAGED(error, "it lacks its header");
    lap_cursor header = lap_cursor_at(file.data, file.size, 16);
    uint64_t offset = lap_take_unsigned(&header, 8), size = lap_take_unsigned(&header, 8);
    lap_segments segments = {.file = file, .base = lap_take_unsigned(&header, 8)};
    LAP_TRY(lap_check_range(offset, size, file.size, error));

    lap_flat flat;
    lap_flat_table root = lap_flat_root(&flat, file.data, (size_t)(offset + size));
    uint64_t version = lap_flat_unsigned(root, FILE_VERSION, 4);
    if (version > 0)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "it has version %u of the .ptd format, and we read 0",
                        (unsigned)version);
    segments.table = lap_flat_tables(root, FILE_SEGMENTS);
    return lap_named_add(named, lap_flat_tables(root, FILE_ENTRIES), &segments, error);
}
