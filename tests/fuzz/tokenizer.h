// What the fuzz targets of the tokenizer readers share.
#ifndef LAP_TESTS_FUZZ_TOKENIZER_H
#define LAP_TESTS_FUZZ_TOKENIZER_H

#include <stdlib.h>

#include "base/arith.h"
#include "fuzz.h"
#include "text/read.h"
#include "text/to_gguf.h"

enum { FUZZ_TEXT_BYTES = 256, FUZZ_EXPORT_TOKENS = 4096 };

static inline void fuzz_decode(const lap_tokenizer *tokenizer, lap_tokens tokens) {
    lap_decoder *decoder;
    if (lap_decoder_create(tokenizer, false, &decoder, NULL) != LAP_OK) return;
    for (size_t i = 0; i < tokens.count; i++) {
        lap_text text;
        text.data = lap_decoder_push(decoder, tokens.ids[i], &text.length);
        if (tokens.ids[i] < 0 || tokens.ids[i] >= tokenizer->info.vocabulary) abort();
        if (lap_utf8_check(text) != text.length) abort();
    }
    lap_decoder_free(decoder);
}

static inline void fuzz_encode(const lap_tokenizer *tokenizer, lap_text tail, bool literal) {
    const lap_text head =
        lap_text_of("<s> It's  the\tend,\r\n 12345 Ｚürich ﬁ 日本語 🙂<|im_end|> <x>e\xcc\x81 ");
    const lap_span spans[] = {{head.data, head.length, false}, {tail.data, lap_utf8_check(tail), literal}};
    lap_tokens tokens;
    if (lap_encode(tokenizer, spans, LAP_COUNT(spans), 0, &tokens, NULL) == LAP_OK)
        fuzz_decode(tokenizer, tokens);
    lap_tokens_free(&tokens);
}

static inline void fuzz_export(const lap_tokenizer *tokenizer) {
    if (tokenizer->info.vocabulary > FUZZ_EXPORT_TOKENS) return;
    lap_gguf_writer writer = {0};
    lap_tokenizer_to_gguf(tokenizer, &(lap_model_info){.vocabulary = tokenizer->info.vocabulary + 1}, &writer,
                          NULL);
    lap_gguf_writer_free(&writer);
}

// Reads a tokenizer, and uses it on a text that ends with the last bytes of the file.
static inline int fuzz_tokenizer(lap_tokenizer_reader *reader, const uint8_t *data, size_t size) {
    lap_tokenizer *tokenizer = lap_tokenizer_create();
    lap_error error;
    if (tokenizer && reader(tokenizer, data, size, &error) == LAP_OK &&
        lap_tokenizer_finish(tokenizer, &error) == LAP_OK) {
        const lap_text file = {(const char *)data, size};
        const lap_text tail = lap_text_slice(file, size - LAP_MIN(size, FUZZ_TEXT_BYTES), size);
        fuzz_encode(tokenizer, tail, false);
        fuzz_encode(tokenizer, tail, true);
        fuzz_export(tokenizer);
    }
    lap_tokenizer_close(tokenizer);
    return 0;
}

#endif
