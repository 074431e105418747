#include "import/executorch/blob.h"

#include <string.h>

#include "base/arith.h"
#include "base/cursor.h"

enum { TAG_AT = 4, TAG_BYTES = 4, HEADER_BYTES = 30 };
enum { CONSTANT_OFFSET, CONSTANT_SIZE, CONSTANT_KEY };

static bool has_tag(lap_region bytes, const char *tag) {
    return tag && bytes.size >= TAG_AT + TAG_BYTES && memcmp(bytes.data + TAG_AT, tag, TAG_BYTES) == 0;
}

static lap_region part_of(lap_blob *blob, lap_region whole, uint64_t offset, uint64_t size) {
    bool inside = lap_blob_require(blob, offset <= whole.size && size <= whole.size - offset);
    return inside ? (lap_region){whole.data + offset, size} : (lap_region){0};
}

static lap_status refuse_version(const lap_blob *blob, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "a %s blob is of an unknown version",
                    blob->format->backend);
}

lap_status lap_blob_open(const lap_blob_format *format, lap_region bytes, lap_blob *blob, lap_error *error) {
    *blob = (lap_blob){.format = format};
    if (!has_tag(bytes, format->magic)) return refuse_version(blob, error);
    lap_cursor header = lap_cursor_at(bytes.data, bytes.size, TAG_AT + TAG_BYTES);
    uint16_t header_bytes = lap_take_u16(&header);
    uint32_t graph_at = lap_take_u32(&header), graph_bytes = lap_take_u32(&header);
    uint32_t data_at = lap_take_u32(&header);
    uint64_t data_bytes = lap_take_u64(&header);
    lap_blob_require(blob, !header.failed && header_bytes >= HEADER_BYTES);
    lap_region graph = part_of(blob, bytes, graph_at, graph_bytes);
    if (data_bytes) blob->data = part_of(blob, bytes, data_at, data_bytes);
    LAP_TRY(lap_blob_status(blob, error));
    if (!has_tag(graph, format->versions[0]) && !has_tag(graph, format->versions[1]))
        return refuse_version(blob, error);
    blob->root = lap_flat_root(&blob->flat, graph.data, graph.size);
    return lap_blob_status(blob, error);
}

bool lap_blob_require(lap_blob *blob, bool holds) {
    if (!holds) blob->flat.failed = true;
    return !blob->flat.failed;
}

lap_status lap_blob_status(const lap_blob *blob, lap_error *error) {
    if (!blob->flat.failed) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_FORMAT, "a %s blob is damaged; copy or export the program again",
                    blob->format->backend);
}

bool lap_blob_is_sound(const lap_blob *blob, lap_graph *graph) {
    return lap_blob_status(blob, &graph->error) == LAP_OK && graph->error.status == LAP_OK;
}

lap_shape lap_blob_shape(lap_call *call, lap_flat_table table, int field) {
    lap_flat_vector sizes = lap_flat_numbers(table, field, sizeof(uint32_t));
    lap_shape shape = {0};
    if (!lap_expect(call, sizes.count <= LAP_MAX_RANK, "tensors of at most 6 axes")) return shape;
    for (size_t i = 0; i < sizes.count; i++)
        shape.size[shape.rank++] = (int64_t)lap_flat_unsigned_at(sizes, i);
    return shape;
}

lap_status lap_blob_find_constants(const lap_pte *pte, lap_flat_vector constants, lap_error *error) {
    for (size_t i = 0; i < constants.count; i++) {
        const char *key = lap_flat_text(lap_flat_table_at(constants, i), CONSTANT_KEY);
        if (*key) LAP_TRY(lap_pte_find_data(pte, key, &(lap_named){0}, error));
    }
    return LAP_OK;
}

// From the program's named data, or its .ptd files'. A failure, and no bytes, if there are none.
static lap_region named_bytes(lap_importer *importer, const char *key) {
    lap_named named = {0};
    lap_error error;
    if (lap_pte_find_data(lap_pte_of(importer), key, &named, &error) != LAP_OK)
        lap_import_fail(importer, error.status, "%s", error.message);
    return named.bytes;
}

lap_region lap_blob_constant(lap_importer *importer, lap_blob *blob, lap_flat_vector constants,
                             size_t index) {
    lap_flat_table entry = lap_flat_table_at(constants, index);
    const char *key = lap_flat_text(entry, CONSTANT_KEY);
    if (*key) return named_bytes(importer, key);
    uint64_t size = lap_flat_unsigned(entry, CONSTANT_SIZE, sizeof size);
    if (size == 0) return (lap_region){0};
    return part_of(blob, blob->data, lap_flat_unsigned(entry, CONSTANT_OFFSET, sizeof(uint64_t)), size);
}
