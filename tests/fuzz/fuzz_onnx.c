#include "program.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_program("model.onnx", data, size);
}
