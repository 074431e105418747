// Reaches the zip reader and the pickle reader too.
#include "format/pytorch.h"
#include "tensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_parser(lap_pytorch_parse, data, size);
}
