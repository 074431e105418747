#include "tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lap_is_llama2c(data, size);
    return fuzz_tokenizer(lap_read_llama2c, data, size);
}
