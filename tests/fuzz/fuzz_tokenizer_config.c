#include "tokenizer.h"

// Applies the file, as each of the companions, to a tokenizer of one token.
static lap_status read_config(lap_tokenizer *tokenizer, const uint8_t *data, size_t size, lap_error *error) {
    const lap_json *config;
    tokenizer->extra_space = LAP_SPACE_BEFORE;
    LAP_TRY(lap_token_set(tokenizer, 0, lap_text_of("e"), LAP_TOKEN_NORMAL, error));
    LAP_TRY(lap_json_parse(&tokenizer->arena, data, size, &config, error));
    return lap_read_companions(
        tokenizer,
        &(lap_companions){config, config, lap_json_get(config, "added_tokens"), config, config, size % 2},
        error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_tokenizer(read_config, data, size);
}
