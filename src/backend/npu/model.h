// A quantized model in TensorFlow Lite's terms: what a delegate is shown.
#ifndef LAP_BACKEND_NPU_MODEL_H
#define LAP_BACKEND_NPU_MODEL_H

#include "backend/backend.h"
#include "backend/npu/tflite.h"

// X(NAME, name, TensorFlow Lite's number, its versions for uint8 and for int8)
// clang-format off
#define LAP_NPU_OPS(X) \
    X(ADD, "add", 0, 1, 2) \
    X(CONCATENATION, "concatenation", 2, 1, 2) \
    X(CONVOLUTION, "convolution", 3, 2, 3) \
    X(GROUPED, "grouped_convolution", 3, 6, 6) \
    X(DEPTHWISE, "depthwise", 4, 2, 3) \
    X(FULLY_CONNECTED, "fully_connected", 9, 1, 4) \
    X(SIGMOID, "sigmoid", 14, 1, 2) \
    X(MAX_POOL, "max_pool", 17, 1, 2) \
    X(MUL, "mul", 18, 1, 2) \
    X(RESHAPE, "reshape", 22, 1, 1) \
    X(BILINEAR, "resize_bilinear", 23, 3, 3) \
    X(TANH, "tanh", 28, 1, 2) \
    X(PAD, "pad", 34, 1, 2) \
    X(TRANSPOSE, "transpose", 39, 1, 2) \
    X(MEAN, "mean", 40, 1, 2) \
    X(SUB, "sub", 41, 1, 2) \
    X(NEAREST, "resize_nearest", 97, 1, 2) \
    X(QUANTIZE, "quantize", 114, 1, 1) \
    X(HARDSWISH, "hardswish", 117, 1, 1)
// clang-format on

typedef enum lap_npu_op {
#define X(op, name, code, unsigned_version, signed_version) LAP_NPU_##op,
    LAP_NPU_OPS(X)
#undef X
        LAP_NPU_OP_COUNT,
} lap_npu_op;

typedef struct lap_npu_op_info {
    const char *name;
    uint8_t code, unsigned_version, signed_version;
} lap_npu_op_info;

extern const lap_npu_op_info lap_npu_ops[LAP_NPU_OP_COUNT];

// Delegates read this far past a tensor's end.
enum { LAP_NPU_OVERREAD = 64 };

typedef struct lap_npu_tensor {
    int type;
    lap_shape shape;
    void *constant;
    float scale; // 0 for plain integers
    int32_t zero;
    const float *scales; // if set, one for each index of `axis`
    int axis;
    bool is_input, is_output; // of the model
    size_t offset;            // of those two, in a worker's memory
} lap_npu_tensor;

typedef struct lap_npu_operator {
    lap_npu_op op;
    bool is_glue; // a reshape or a pad of the next operator's input, which the host can do as well
    int input_count, inputs[LAP_MAX_GROUP_NODES], output;
    lap_tf_settings settings;
} lap_npu_operator;

typedef struct lap_npu_model {
    bool is_unsigned; // its codes are uint8, and otherwise int8
    lap_npu_tensor *tensors;
    lap_npu_operator *operators; // in running order
    int tensor_count, operator_count;
} lap_npu_model;

static inline size_t lap_npu_bytes(const lap_npu_tensor *tensor) {
    return lap_shape_elements(&tensor->shape) * (tensor->type == LAP_TF_INT32 ? sizeof(int32_t) : 1);
}

#endif
