// Programs, run on tensors: ExecuTorch's .pte, LiteRT's .tflite and ONNX's .onnx files.
#ifndef LAPILLI_MODULE_H
#define LAPILLI_MODULE_H

#include "lapilli/plan.h"

// Numbered as PyTorch's scalar types are.
typedef enum lap_dtype {
    LAP_DTYPE_U8 = 0,
    LAP_DTYPE_I8 = 1,
    LAP_DTYPE_I16 = 2,
    LAP_DTYPE_I32 = 3,
    LAP_DTYPE_I64 = 4,
    LAP_DTYPE_F16 = 5,
    LAP_DTYPE_F32 = 6,
    LAP_DTYPE_F64 = 7,
    LAP_DTYPE_BOOL = 11,
    LAP_DTYPE_BF16 = 15,
} lap_dtype;

// PyTorch's name, such as "float32", and the size of an element. NULL and 0 for any other number.
LAP_API const char *lap_dtype_name(lap_dtype dtype);
LAP_API size_t lap_dtype_bytes(lap_dtype dtype);

// A dense, row-major tensor. A plain number is one of rank 0. This struct never grows.
typedef struct lap_array {
    lap_dtype dtype;
    int32_t rank;
    const int64_t *shape;
    const void *data;
} lap_array;

typedef struct lap_module lap_module;

typedef struct lap_module_options {
    size_t size;
    // Files with weights that the program lacks; ends with NULL. They are a .pte's .ptd files, or an ONNX
    // model's external data where that is not in the model's folder.
    const char *const *data_paths;
    // Stores the float matrices of linear layers and embeddings as "f16", "q8_0" or "q4_0". By default they
    // stay as they are.
    const char *weights;
    // Typical shapes for inputs with open sizes, which plans and "auto" then go by; ends with NULL.
    // "images=1x3x640x640" is for one input, and "1x64" for all such inputs that it fits. Runs take any
    // shape.
    const char *const *shapes;
} lap_module_options;

// What a file says of one input or output beyond its type. A field is zero where it says nothing. This struct
// never grows.
typedef struct lap_annotation {
    const char *name;
    // A quantized element stands for (element - zero_point) * scale.
    float scale;
    int32_t zero_point;
    // Of a picture: a channel's value from 0 to 255 stands for (value - mean) / deviation. `channels` is how
    // many of each there are, and 1 means the same for all.
    const float *mean, *deviation;
    size_t channels;
    const char *const *labels; // of the classes, by their indices
    size_t label_count;
} lap_annotation;

typedef struct lap_method_info {
    const char *name;
    const lap_array *inputs; // without data; a dynamic size is given as its upper bound
    size_t input_count, output_count;
    // For each, its axes from the outermost in ExecuTorch's memory; NULL if it is no tensor. Arrays here are
    // row-major whatever these say.
    const int *const *input_orders, *const *output_orders;
    const lap_annotation *input_annotations, *output_annotations; // one for each
    // For each input, bit i is set if axis i is open: it takes any size, and `inputs` has a typical one. All
    // the bits are set if even the rank is open.
    const uint32_t *input_open_axes;
} lap_method_info;

// Maps the program, and fails if it has a delegate or operators that cannot be run, naming them all.
LAP_API lap_status lap_module_open(const char *path, const lap_module_options *options, lap_module **module,
                                   lap_error *error);
// The assets are a program and then its data files. External data has the name by which its model knows it.
LAP_API lap_status lap_module_open_assets(const lap_asset *assets, size_t count,
                                          const lap_module_options *options, lap_module **module,
                                          lap_error *error);
LAP_API void lap_module_close(lap_module *module);

// Whether the file starts as a program does.
LAP_API bool lap_is_module(const char *path);
// The endings of programs' files, such as ".pte". NULL past the last.
LAP_API const char *lap_module_ending(size_t index);

// Calls `visit` with each file of weights that a program finds by itself, such as an ONNX model's external
// data, as a path within the program's folder. Those files need not be there yet. A failure of `visit` ends
// the list.
typedef lap_status lap_name_visitor(void *user, const char *name, lap_error *error);
LAP_API lap_status lap_module_list_data(const char *path, lap_name_visitor *visit, void *user,
                                        lap_error *error);

// Whether it was exported as a language model, for lap_model_open.
LAP_API bool lap_module_is_language_model(const lap_module *module);

// NULL past the last method.
LAP_API const lap_method_info *lap_module_method(const lap_module *module, size_t index);

// A module at work on a device: its weights there, and its mutable state.
typedef struct lap_executor lap_executor;

// Ignores the options' length, batch and kv_cache. The module must outlive the executor.
LAP_API lap_status lap_executor_create(const lap_module *module, const lap_context_options *options,
                                       lap_executor **executor, lap_error *error);
LAP_API void lap_executor_free(lap_executor *executor);

// Where the last run's nodes ran. Its length and position are 0.
LAP_API const lap_context_info *lap_executor_describe(const lap_executor *executor);

// As lap_context_cancel and lap_context_trim. Trimming ends the life of the last outputs, and does nothing to
// an executor whose program has mutable state, which it could not compute again.
LAP_API void lap_executor_cancel(lap_executor *executor, bool cancelled);
LAP_API void lap_executor_trim(lap_executor *executor);

// Runs a method; NULL means "forward", or else the first. The first run with each set of input shapes
// compiles it. The outputs are valid until the next run.
LAP_API lap_status lap_executor_run(lap_executor *executor, const char *method, const lap_array *inputs,
                                    size_t input_count, const lap_array **outputs, size_t *output_count,
                                    lap_error *error);

// Plans a method at its inputs' largest shapes, or their typical ones.
LAP_API lap_status lap_plan_create_for_module(const lap_module *module, const char *method,
                                              const lap_context_options *options, lap_plan **plan,
                                              lap_error *error);

#endif
