#include "format/safetensors.h"
#include "tensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_parser(lap_safetensors_parse, data, size);
}
