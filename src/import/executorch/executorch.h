// ExecuTorch's .pte as a program format, and the blobs of its delegates as methods of their own.
#ifndef LAP_IMPORT_EXECUTORCH_H
#define LAP_IMPORT_EXECUTORCH_H

#include "import/core/program_file.h"
#include "lapilli/bundle.h"

extern const lap_program_format lap_executorch_format; // a file's contents are a lap_pte

// A delegate's blob that runs outside its program, for lapilli/bundle.h.
typedef struct lap_blob_method {
    lap_method method; // calls the blob once; it has no body before lap_blob_method_declare
    lap_region bytes;
    const struct lap_pte_delegate *delegate;
} lap_blob_method;

// A program without files or methods, to hold such blobs. `find_data` lends their named data, and may be
// NULL. Close the program also after a failure.
lap_status lap_blob_program_create(lap_data_finder *find_data, void *user, lap_program_file *file,
                                   lap_error *error);

// Copies a blob into such a program, checks it as opening a file would, and counts its inputs and outputs.
lap_status lap_blob_method_add(lap_program_file *file, const char *backend, lap_region blob,
                               lap_blob_method *added, lap_error *error);

// Completes the method. A blob does not say all that its arguments are, so they are declared to be like
// these, with any sizes.
lap_status lap_blob_method_declare(lap_program_file *file, lap_blob_method *blob,
                                   const lap_argument *arguments, lap_error *error);

#endif
