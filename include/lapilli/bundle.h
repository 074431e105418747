// The blobs of ExecuTorch's delegates, run one at a time for a runtime that runs the rest of their program.
#ifndef LAPILLI_BUNDLE_H
#define LAPILLI_BUNDLE_H

#include "lapilli/module.h"

// Blobs that share a device, its compiled shaders and their named weights. Each has its own mutable state.
// A bundle and its parts serve one thread at a time.
typedef struct lap_bundle lap_bundle;
typedef struct lap_part lap_part; // a blob in a bundle

// Gives the program's named data, or false if it has no such key. The bytes must stay, unchanged and at one
// address for each key, until the bundle is freed.
typedef bool lap_data_finder(void *user, const char *key, const void **data, size_t *size);

typedef struct lap_bundle_options {
    size_t size;
    lap_data_finder *find_data; // by default there is no named data
    void *user;
    const char *weights; // as in lap_module_options
} lap_bundle_options;

// Ignores the context's length and batch. Its kv_cache is "f32" (the default) or "f16". A named device is
// opened now, and "auto" is settled by the first run.
LAP_API lap_status lap_bundle_create(const lap_bundle_options *options, const lap_context_options *context,
                                     lap_bundle **bundle, lap_error *error);
LAP_API void lap_bundle_free(lap_bundle *bundle); // with its parts

// As lap_executor_describe. Before the device is open, `device`, `notes` and `tally` are NULL.
LAP_API const lap_context_info *lap_bundle_describe(const lap_bundle *bundle);

// Copies a blob of "LapilliBackend" or "VulkanBackend". Fails if it is damaged, or needs operators or named
// data that are missing.
LAP_API lap_status lap_bundle_add(lap_bundle *bundle, const char *backend, const void *blob, size_t size,
                                  lap_part **part, lap_error *error);
// Frees what was compiled for the part. Its weights and state go only with the bundle.
LAP_API void lap_part_trim(lap_part *part);

// The inputs of a delegate's call are its first arguments, and the outputs its last. This struct never grows.
typedef struct lap_arity {
    size_t inputs, outputs;
} lap_arity;

LAP_API lap_arity lap_part_arity(const lap_part *part);

// This struct never grows.
typedef struct lap_argument {
    lap_array array; // of an output, only the dtype counts
    bool is_number;  // a bool, an int64 or a float64 that is no tensor
} lap_argument;

// `arguments` has the inputs and then the outputs, of the same kinds and dtypes in each run. The first run
// with each set of input shapes and numbers compiles it. The results are valid until the bundle's next run or
// trim.
LAP_API lap_status lap_part_run(lap_part *part, const lap_argument *arguments, const lap_array **results,
                                lap_error *error);

// For a partitioner: whether a blob may have this operator, named without its overload as "aten::add" is, on
// tensors of these dtypes and ranks. With a NULL name, the tensors alone decide.
LAP_API bool lap_can_import(const char *name, const lap_array *tensors, size_t count);

#endif
