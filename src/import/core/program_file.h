// A program in a file, whatever its format: its methods, and what each takes and gives.
//
// A format implements lap_program_format. The code above import/ sees only this header's types, and so
// serves every format.
#ifndef LAP_IMPORT_PROGRAM_FILE_H
#define LAP_IMPORT_PROGRAM_FILE_H

#include "base/cursor.h"
#include "import/core/lowering.h"
#include "os/file.h"
#include "tensor/element.h"

#define LAP_ANY_SHAPE (~0U) // of any rank, too

// An input or an output of a method, as its file declares it.
typedef struct lap_declaration {
    // LAP_ARG_TYPED for a tensor, and LAP_ARG_BOOL, LAP_ARG_INTEGER or LAP_ARG_REAL for a number. An output
    // that is neither is LAP_ARG_NONE.
    lap_arg_kind kind;
    lap_dtype dtype; // of a number: bool, int64 or float64
    lap_shape shape;
    bool dynamic;   // each size of `shape` is only an upper bound
    bool unbounded; // of a dynamic tensor: only the rank of `shape` counts
    // A bit for each axis that may have any size, or LAP_ANY_SHAPE. `shape` has a typical size for those.
    unsigned open_axes;
    const int
        *order; // of a tensor: its axes from the outermost in its own runtime's memory; NULL for row-major
    lap_scalar number; // of a number: the value that the method was exported with
    lap_annotation annotation;
} lap_declaration;

// A function that a program exports, such as "forward".
typedef struct lap_method {
    const char *name;
    const lap_declaration *inputs, *outputs; // only the inputs that a caller gives
    size_t input_count, output_count;
    const void *body; // the format's own
} lap_method;

// A zeroed one is empty.
typedef struct lap_program_file {
    const struct lap_program_format *format;
    void *contents;           // the format's own
    LAP_LIST(lap_file) files; // the program, and then its data files; none if a caller lends the bytes
    const lap_method *methods;
    size_t method_count;
    lap_arena arena; // lives as long as the file is open
} lap_program_file;

// The functions marked optional may be NULL.
typedef struct lap_program_format {
    const char *name;     // as `lapilli info` shows it
    const char *advice;   // how to make a file that runs, for the end of an error about one that does not
    size_t contents_size; // the file's `contents` start as this many zeroed bytes

    // Optional. Reads a separate file of weights. These come before the program.
    lap_status (*add_data)(lap_program_file *file, lap_region bytes, lap_error *error);
    // Optional. Names the files of weights that the program finds by itself, as lap_module_list_data.
    lap_status (*list_data)(const lap_file *program, lap_name_visitor *visit, void *user, lap_error *error);
    // Reads the program, and lists at least one method. Fails if the program has anything that `import`
    // cannot lower; lap_missing names all such operators at once.
    lap_status (*open)(lap_program_file *file, lap_region bytes, lap_error *error);
    // Optional. Frees what is not in the file's arena, also after a failure to open.
    void (*close)(lap_program_file *file);

    // The lowering of an operator, or NULL. A format without operators of its own has
    // lap_find_shared_operator here.
    const lap_operator *(*find_operator)(const char *name);
    // Adds a method's nodes to the importer's graph, mostly with lap_call_operator, and gives the list of its
    // outputs. The tensors among the inputs fit their declarations. A failure is left in the graph.
    lap_arg (*import)(lap_importer *importer, const lap_method *method, const lap_arg *inputs);

    // Optional. As lap_program_metadata.
    size_t (*metadata)(const lap_program_file *file, const char *name, int64_t *integers, size_t capacity);
} lap_program_format;

// Makes an empty program of this format, which is closed like any other, also after a failure.
lap_status lap_program_file_create(const lap_program_format *format, lap_program_file *file,
                                   lap_error *error);
// Maps and reads a program: the first asset if there are any, and the others are data files too. `data_paths`
// ends with NULL, or is NULL. Close the file also after a failure.
lap_status lap_program_file_open(const lap_program_format *format, const char *path, lap_assets assets,
                                 const char *const *data_paths, lap_program_file *file, lap_error *error);
// Maps one more of its files.
lap_status lap_program_file_map(lap_program_file *file, lap_location location, lap_region *bytes,
                                lap_error *error);
void lap_program_file_close(lap_program_file *file);

// Gives the status. If that is LAP_ERROR_UNSUPPORTED, and the error has no advice, it adds the format's.
lap_status lap_advise(const lap_program_format *format, lap_status status, lap_error *error);

// Stores up to `capacity` of the integers that the program states under a name such as "get_eos_ids", and
// gives their count: 0 if it states none.
size_t lap_program_metadata(const lap_program_file *file, const char *name, int64_t *integers,
                            size_t capacity);

// The names of the operators that a program needs and Lapilli lacks. A zeroed one is empty.
enum { LAP_MAX_MISSING = 256, LAP_MISSING_NAME_BYTES = 80 };
typedef struct lap_missing {
    char names[LAP_MAX_MISSING][LAP_MISSING_NAME_BYTES];
    size_t count;
} lap_missing;

void lap_missing_add(lap_missing *missing, const char *name); // copies it, and ignores repeats
// Fails with the list of names, unless it is empty.
lap_status lap_missing_status(const lap_missing *missing, lap_error *error);

#endif
