// Copies tensors into a GPU's memory, and repacks matrices on the way.
#ifndef LAP_BACKEND_GPU_UPLOAD_H
#define LAP_BACKEND_GPU_UPLOAD_H

#include "backend/backend.h"
#include "backend/gpu/device/device.h"
#include "backend/gpu/dispatch/filters.h"

typedef struct lap_gpu_tensor {
    lap_storage storage;
    bool is_matrix; // and so in the layout of layout.h
    lap_gpu_range range;
    int shift;                 // of a matrix's prescaling
    lap_filter_layout filters; // if it is held as those
} lap_gpu_tensor;

// Of its layout on the GPU.
size_t lap_gpu_tensor_bytes(const lap_gpu_tensor *tensor);

// Those of the context that uploads.
typedef struct lap_upload_options {
    int threads;                // that repack the weights
    uint64_t memory_bytes;      // of the GPU's memory that it may use; 0 if that is unknown
    const lap_backend *backend; // is told the progress, and asked whether to go on
} lap_upload_options;

// Fills each tensor's range with its data, or else with zeros. Lowers the shift of a matrix that needs it.
lap_status lap_upload(lap_gpu *gpu, const lap_upload_options *options, lap_gpu_tensor *tensors, size_t count,
                      lap_error *error);

#endif
