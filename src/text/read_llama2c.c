// Reads llama2.c's tokenizer.bin: a SentencePiece vocabulary as a score, a length and a text for each token.
// ExecuTorch's variant also states the count of tokens, the BOS and the EOS.
#include "base/cursor.h"
#include "text/markers.h"
#include "text/read.h"

#define UNKNOWN "<unk>"

typedef struct header {
    uint32_t count, bos, eos; // the count is 0 if it is not stated
} header;

static lap_text take_token(lap_cursor *file, float *score) {
    const uint32_t bits = lap_take_u32(file), length = lap_take_u32(file);
    memcpy(score, &bits, sizeof bits);
    const char *text = (const char *)lap_take(file, length);
    return text ? (lap_text){text, length} : lap_text_of("");
}

// Neither variant has a magic number, but each ends its header with the length of the longest token.
static bool take_header(lap_cursor *file, header *h) {
    float score;
    const uint32_t first = lap_take_u32(file);
    lap_cursor rest = *file;
    *h = (header){.bos = 1, .eos = 2};
    if (first <= LAP_MAX_TOKEN_BYTES && lap_text_is(take_token(&rest, &score), UNKNOWN)) return true;
    h->count = first;
    h->bos = lap_take_u32(file);
    h->eos = lap_take_u32(file);
    const uint32_t longest = lap_take_u32(file);
    return h->count && h->count <= LAP_MAX_TOKENS && longest && longest <= LAP_MAX_TOKEN_BYTES;
}

bool lap_is_llama2c(const uint8_t *data, size_t size) {
    lap_cursor file = lap_cursor_at(data, size, 0);
    return take_header(&file, &(header){0});
}

// The file has plain spaces where SentencePiece marks them.
static lap_status set_word(lap_tokenizer *tokenizer, size_t id, lap_text text, lap_error *error) {
    char marked[LAP_MAX_TOKEN_BYTES + sizeof LAP_SPACE_MARK];
    size_t length = 0;
    for (size_t i = 0; i < text.length && length <= LAP_MAX_TOKEN_BYTES; i++) {
        const lap_text part =
            text.data[i] == ' ' ? lap_text_of(LAP_SPACE_MARK) : lap_text_slice(text, i, i + 1);
        memcpy(marked + length, part.data, part.length);
        length += part.length;
    }
    return lap_token_set(tokenizer, id, (lap_text){marked, length}, LAP_TOKEN_NORMAL, error);
}

static lap_status add_token(lap_tokenizer *tokenizer, const header *h, lap_text text, lap_error *error) {
    const size_t id = tokenizer->tokens.count;
    if (id == h->bos || id == h->eos)
        return lap_token_set(tokenizer, id, lap_text_of(id == h->bos ? "<s>" : "</s>"), LAP_TOKEN_CONTROL,
                             error);
    if (lap_byte_named(text) >= 0) return lap_token_set(tokenizer, id, text, LAP_TOKEN_BYTE, error);
    if (!lap_text_is(text, UNKNOWN)) return set_word(tokenizer, id, text, error);
    tokenizer->unknown = (int32_t)id;
    return lap_token_set(tokenizer, id, text, LAP_TOKEN_UNKNOWN, error);
}

lap_status lap_read_llama2c(lap_tokenizer *tokenizer, const uint8_t *data, size_t size, lap_error *error) {
    lap_cursor file = lap_cursor_at(data, size, 0);
    header h;
    const bool known = take_header(&file, &h);
    while (known && lap_cursor_left(&file)) {
        float score;
        LAP_TRY(add_token(tokenizer, &h, take_token(&file, &score), error));
        tokenizer->tokens.items[tokenizer->tokens.count - 1].score = score;
    }
    if (!known || file.failed || tokenizer->tokens.count < h.count)
        return LAP_FAIL(
            error, LAP_ERROR_FORMAT,
            "the llama2.c tokenizer is cut short or damaged; give the tokenizer.model it came from");
    tokenizer->by_score = tokenizer->fuses_unknown = tokenizer->info.adds_bos = true;
    tokenizer->extra_space = LAP_SPACE_BEFORE;
    if (h.bos < tokenizer->tokens.count) tokenizer->info.bos = (int32_t)h.bos;
    lap_stop_add(tokenizer, h.eos);
    return LAP_OK;
}
