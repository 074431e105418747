// The part of TensorFlow Lite's C interface that passes between a host and an external delegate. Only the
// order and the types of the fields matter. Releases add fields at the end.
#ifndef LAP_BACKEND_NPU_TFLITE_H
#define LAP_BACKEND_NPU_TFLITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LAP_TF_OK, LAP_TF_ERROR };
enum { LAP_TF_INT32 = 2, LAP_TF_UINT8 = 3, LAP_TF_INT8 = 9 };
enum { LAP_TF_CONSTANT = 1, LAP_TF_ACTIVATION = 2 }; // kinds of allocation
enum { LAP_TF_AFFINE = 1 };
enum { LAP_TF_SAME = 1, LAP_TF_VALID };
enum { LAP_TF_NO_ACTIVATION, LAP_TF_RELU };

typedef struct lap_tf_context lap_tf_context;
typedef struct lap_tf_delegate lap_tf_delegate;

typedef struct lap_tf_integers {
    int count;
    int items[];
} lap_tf_integers;

typedef struct lap_tf_floats {
    int count;
    float items[];
} lap_tf_floats;

typedef struct lap_tf_affine {
    lap_tf_floats *scales;
    lap_tf_integers *zeros;
    int32_t axis;
} lap_tf_affine;

typedef struct lap_tf_tensor {
    int type;
    void *data;
    lap_tf_integers *shape;
    float scale; // these two repeat the parameters of a tensor that has one scale
    int32_t zero;
    int allocation;
    size_t bytes;
    const void *allocator;
    const char *name;
    lap_tf_delegate *delegate;
    int handle;
    bool is_stale, is_variable;
    struct {
        int kind;
        lap_tf_affine *affine;
    } quantization;
    void *sparsity;
    const lap_tf_integers *signature;
} lap_tf_tensor;

// The settings of the built-in operators.
typedef union lap_tf_settings {
    struct {
        int padding, stride_x, stride_y, activation, dilation_x, dilation_y;
    } convolution;
    struct {
        int padding, stride_x, stride_y, multiplier, activation, dilation_x, dilation_y;
    } depthwise;
    struct {
        int padding, stride_x, stride_y, width, height;
    } pool;
    struct {
        int sizes[8], rank;
    } reshape;
    struct {
        bool align_corners, half_pixel;
    } resize;
    int activation; // fully connected, add, subtract and multiply
    int axis;       // concatenate
    bool keep_axes; // mean
    int zeros[16];  // for the fields that are left out above
} lap_tf_settings;

typedef struct lap_tf_node {
    lap_tf_integers *inputs, *outputs, *intermediates, *temporaries;
    void *user;
    void *settings;
    const void *custom;
    int custom_bytes;
    lap_tf_delegate *delegate;
    bool has_side_effects;
} lap_tf_node;

// A delegate passes one by value, and may have built it with fewer fields, so nothing past `version` is read.
typedef struct lap_tf_kernel {
    void *(*init)(lap_tf_context *context, const char *parameters, size_t bytes);
    void (*free)(lap_tf_context *context, void *user);
    int (*prepare)(lap_tf_context *context, lap_tf_node *node);
    int (*invoke)(lap_tf_context *context, lap_tf_node *node);
    void *describe;
    int32_t code;
    const char *name;
    int version;
    void *external, *asynchronous;
    uint64_t in_place;
} lap_tf_kernel;

// What a kernel's `init` is given.
typedef struct lap_tf_subset {
    lap_tf_delegate *delegate;
    lap_tf_integers *nodes, *inputs, *outputs;
} lap_tf_subset;

struct lap_tf_delegate {
    void *user;
    int (*prepare)(lap_tf_context *context, lap_tf_delegate *delegate);
    int (*copy_from_handle)(lap_tf_context *context, lap_tf_delegate *delegate, int handle,
                            lap_tf_tensor *tensor);
    void *copy_to_handle, *free_handle;
    int64_t flags;
    void *opaque_builder;
};

// Whatever a delegate passes to one of these, it ignores.
typedef intptr_t lap_tf_service(lap_tf_context *context);

struct lap_tf_context {
    size_t tensor_count;
    int (*get_plan)(lap_tf_context *context, lap_tf_integers **plan);
    lap_tf_tensor *tensors;
    void *interpreter;
    int (*resize_tensor)(lap_tf_context *context, lap_tf_tensor *tensor, lap_tf_integers *shape);
    void (*report)(lap_tf_context *context, const char *format, ...);
    lap_tf_service *add_tensors;
    int (*get_node)(lap_tf_context *context, int index, lap_tf_node **node, lap_tf_kernel **kernel);
    int (*replace_nodes)(lap_tf_context *context, lap_tf_kernel kernel, const lap_tf_integers *nodes,
                         lap_tf_delegate *delegate);
    int threads;
    lap_tf_service *get_external_context, *set_external_context;
    bool allows_f16;
    void *profiler;
    lap_tf_service *allocate_persistent, *allocate_for_run, *request_scratch, *get_scratch,
        *resize_explicitly;
    int (*preview)(lap_tf_context *context, const lap_tf_integers *nodes, lap_tf_subset **subsets,
                   int *count);
    lap_tf_tensor *(*get_tensor)(const lap_tf_context *context, int index);
    lap_tf_service *get_light_tensor, *get_metadata, *acquire_subgraph, *release_subgraph;
};

// The library's two entry points.
#define LAP_TF_CREATE "tflite_plugin_create_delegate"
#define LAP_TF_DESTROY "tflite_plugin_destroy_delegate"
typedef lap_tf_delegate *lap_tf_create(const char *const *keys, const char *const *values, size_t count,
                                       void (*report)(const char *message));
typedef void lap_tf_destroy(lap_tf_delegate *delegate);

#endif
