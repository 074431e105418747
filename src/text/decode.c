// Ids to text, a whole character at a time.
#include <stdlib.h>

#include "text/tokenizer.h"

#define REPLACEMENT "\xef\xbf\xbd" // U+FFFD

struct lap_decoder {
    const lap_tokenizer *tokenizer;
    bool drops_space; // the one that encoding puts before the text
    uint8_t pending[4];
    size_t pending_count;
    size_t length;
    // Each byte of a token, and a character left open before it, may become U+FFFD.
    char text[(LAP_MAX_TOKEN_BYTES + 1) * (sizeof REPLACEMENT - 1) + 1];
};

lap_status lap_decoder_create(const lap_tokenizer *tokenizer, bool continues, lap_decoder **decoder,
                              lap_error *error) {
    *decoder = calloc(1, sizeof **decoder);
    if (!*decoder) return LAP_NO_MEMORY(error);
    (*decoder)->tokenizer = tokenizer;
    (*decoder)->drops_space =
        !continues && !tokenizer->byte_level && lap_space_comes_first(tokenizer->extra_space);
    return LAP_OK;
}

void lap_decoder_free(lap_decoder *decoder) {
    free(decoder);
}

// The length of the character that a byte starts, or 0.
static size_t length_from(uint8_t first) {
    if (first < 0x80) return 1;
    if (first < 0xc2 || first > 0xf4) return 0;
    return first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
}

// The second byte is what rules out overlong forms, surrogates and values past U+10FFFF.
static bool continues_character(const lap_decoder *decoder, uint8_t byte) {
    const uint8_t before = decoder->pending[decoder->pending_count - 1];
    const uint8_t low = before == 0xe0 ? 0xa0 : before == 0xf0 ? 0x90 : 0x80;
    const uint8_t high = before == 0xed ? 0x9f : before == 0xf4 ? 0x8f : 0xbf;
    return byte >= low && byte <= high;
}

// Writes what stands for the pending bytes.
static void settle(lap_decoder *decoder, const void *text, size_t length) {
    memcpy(decoder->text + decoder->length, text, length);
    decoder->length += length;
    decoder->pending_count = 0;
}

static void push_byte(lap_decoder *decoder, uint8_t byte) {
    const bool dropped = decoder->drops_space && byte == ' ';
    decoder->drops_space = false;
    if (dropped) return;
    if (decoder->pending_count && !continues_character(decoder, byte))
        settle(decoder, REPLACEMENT, strlen(REPLACEMENT));
    decoder->pending[decoder->pending_count++] = byte;
    const size_t length = length_from(decoder->pending[0]);
    if (length == 0)
        settle(decoder, REPLACEMENT, strlen(REPLACEMENT));
    else if (length == decoder->pending_count)
        settle(decoder, decoder->pending, length);
}

size_t lap_token_bytes(const lap_tokenizer *tokenizer, int32_t token, char *bytes, size_t capacity) {
    if (token < 0 || token >= tokenizer->info.vocabulary) return 0;
    const lap_text text = lap_token_text(tokenizer, (size_t)token);
    if (tokenizer->tokens.items[token].kind == LAP_TOKEN_BYTE) {
        if (capacity) *bytes = (char)lap_byte_named(text);
        return 1;
    }
    size_t length = 0;
    for (size_t at = 0; at < text.length; length++) {
        bool mark =
            !tokenizer->byte_level && lap_text_starts(lap_text_slice(text, at, text.length), LAP_SPACE_MARK);
        if (length < capacity) bytes[length] = mark ? ' ' : text.data[at];
        at += mark ? strlen(LAP_SPACE_MARK) : 1;
    }
    return length;
}

static void push_token(lap_decoder *decoder, int32_t token) {
    const lap_token_kind kind = decoder->tokenizer->tokens.items[token].kind;
    if (kind != LAP_TOKEN_NORMAL && kind != LAP_TOKEN_USER && kind != LAP_TOKEN_BYTE) return;
    char bytes[LAP_MAX_TOKEN_BYTES];
    const size_t length = lap_token_bytes(decoder->tokenizer, token, bytes, sizeof bytes);
    for (size_t i = 0; i < length; i++) push_byte(decoder, (uint8_t)bytes[i]);
}

static const char *take_text(lap_decoder *decoder, size_t *length) {
    if (length) *length = decoder->length;
    decoder->text[decoder->length] = '\0';
    decoder->length = 0;
    return decoder->text;
}

const char *lap_decoder_push(lap_decoder *decoder, int32_t token, size_t *length) {
    if (token >= 0 && token < decoder->tokenizer->info.vocabulary) push_token(decoder, token);
    return take_text(decoder, length);
}

const char *lap_decoder_finish(lap_decoder *decoder, size_t *length) {
    if (decoder->pending_count) settle(decoder, REPLACEMENT, strlen(REPLACEMENT));
    return take_text(decoder, length);
}
