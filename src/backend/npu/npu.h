// The NPU back end. It runs statically quantized layers through a TensorFlow Lite external delegate.
#ifndef LAP_BACKEND_NPU_NPU_H
#define LAP_BACKEND_NPU_NPU_H

#include "backend/accelerator.h"

lap_accelerator_opener lap_npu_open;

// Describes Mesa's Teflon, if it is installed and finds an NPU. Otherwise the id is NULL.
lap_device_info lap_npu_find(void);

#endif
