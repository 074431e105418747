#include "format/gguf.h"
#include "tensors.h"

static void read_last_item(const lap_gguf_value *value) {
    double number;
    lap_gguf_string string;
    lap_gguf_number(value, value->count - 1, &number);
    if (lap_gguf_text(value, value->count - 1, &string) && string.length)
        (void)((const volatile char *)string.text)[string.length - 1];
}

static lap_status parse(lap_arena *arena, const uint8_t *data, size_t size, lap_tensor_table *table,
                        lap_error *error) {
    lap_gguf gguf;
    LAP_TRY(lap_gguf_parse(arena, data, size, &gguf, error));
    for (size_t i = 0; i < gguf.value_count; i++) {
        if (lap_gguf_get(&gguf, gguf.values[i].key) != &gguf.values[i]) abort();
        read_last_item(&gguf.values[i]);
    }
    *table = (lap_tensor_table){gguf.tensors, gguf.tensor_count};
    return LAP_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_parser(parse, data, size);
}
