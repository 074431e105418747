// What the blobs of the Vulkan and XNNPACK delegates share: a header, a FlatBuffer, and then constants.
#ifndef LAP_IMPORT_BLOB_H
#define LAP_IMPORT_BLOB_H

#include "import/executorch/delegate.h"

typedef struct lap_blob_format {
    const char *backend;
    const char *magic;
    const char *versions[2]; // the FlatBuffer's identifiers; the second may be NULL
} lap_blob_format;

typedef struct lap_blob {
    const lap_blob_format *format;
    lap_flat flat; // its `failed` also stands for contents that make no sense
    lap_flat_table root;
    lap_region data;
} lap_blob;

// `blob` must stay where it is.
lap_status lap_blob_open(const lap_blob_format *format, lap_region bytes, lap_blob *blob, lap_error *error);

// Marks the blob as damaged unless it holds. True while no damage has been found.
bool lap_blob_require(lap_blob *blob, bool holds);
lap_status lap_blob_status(const lap_blob *blob, lap_error *error);
// Passes damage on to the graph, where it replaces any failure that it has caused. True if neither has
// failed.
bool lap_blob_is_sound(const lap_blob *blob, lap_graph *graph);

// A vector of up to LAP_MAX_RANK u32.
lap_shape lap_blob_shape(lap_call *call, lap_flat_table table, int field);

// Fails unless the program has the named data that these constants are in.
lap_status lap_blob_find_constants(const lap_pte *pte, lap_flat_vector constants, lap_error *error);

// The bytes of an entry of the blob's constants, which are in the blob or in the program's named data.
lap_region lap_blob_constant(lap_importer *importer, lap_blob *blob, lap_flat_vector constants, size_t index);

#endif
