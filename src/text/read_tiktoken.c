// Reads a tiktoken file: a line for each token, with its bytes in base64 and its rank. The file holds no
// pattern and no special tokens, so those are Llama 3's, as in Meta's llama-models package.
#include <stdio.h>

#include "base/arith.h"
#include "text/markers.h"
#include "text/presets.h"
#include "text/read.h"

enum { LLAMA3_RANKS = 128000, LLAMA3_SPECIAL_TOKENS = 256 };

// The special tokens follow the ranks. Those without a name here are numbered.
static const char *const special_names[] = {
    "<|begin_of_text|>",
    "<|end_of_text|>",
    NULL,
    NULL,
    "<|finetune_right_pad_id|>",
    "<|step_id|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|python_tag|>",
    "<|image|>",
};

typedef struct line {
    char bytes[LAP_MAX_TOKEN_BYTES];
    size_t length, rank;
} line;

static char peek(lap_text text) {
    return text.length ? text.data[0] : '\0';
}

static void advance(lap_text *text) {
    *text = lap_text_slice(*text, 1, text->length);
}

// Steps over the characters of a set, and says whether there were any.
static bool skip(lap_text *text, const char *set) {
    const size_t length = text->length;
    while (peek(*text) && strchr(set, peek(*text))) advance(text);
    return text->length < length;
}

static int base64_value(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    return c == '+' ? 62 : c == '/' ? 63 : -1;
}

static bool take_base64(lap_text *text, line *l) {
    uint32_t bits = 0, count = 0;
    l->length = 0;
    for (int value; (value = base64_value(peek(*text))) >= 0; advance(text)) {
        bits = bits << 6 | (uint32_t)value;
        count += 6;
        if (count < 8) continue;
        if (l->length == sizeof l->bytes) return false;
        count -= 8;
        l->bytes[l->length++] = (char)(bits >> count);
    }
    skip(text, "=");
    return l->length > 0;
}

static bool take_rank(lap_text *text, line *l) {
    const size_t length = text->length;
    for (l->rank = 0; peek(*text) >= '0' && peek(*text) <= '9' && l->rank < LAP_MAX_TOKENS; advance(text))
        l->rank = l->rank * 10 + (size_t)(peek(*text) - '0');
    return text->length < length;
}

// Takes the blank lines around it too.
static bool take_line(lap_text *text, line *l) {
    skip(text, " \t\r\n");
    if (!take_base64(text, l) || !skip(text, " \t") || !take_rank(text, l)) return false;
    skip(text, " \t");
    const bool ends = !text->length || skip(text, "\r\n");
    skip(text, " \t\r\n");
    return ends;
}

bool lap_is_tiktoken(const uint8_t *data, size_t size) {
    lap_text text = lap_skip_byte_order_mark(data, size);
    line first;
    return take_line(&text, &first);
}

static lap_status read_ranks(lap_tokenizer *tokenizer, lap_text text, lap_error *error) {
    line l;
    for (size_t count = 0; text.length; count++) {
        if (!take_line(&text, &l) ||
            (l.rank < tokenizer->tokens.count && tokenizer->tokens.items[l.rank].kind))
            return LAP_FAIL(error, LAP_ERROR_FORMAT,
                            "entry %zu is not a token in base64 and a new rank; download the file again",
                            count + 1);
        if (l.rank >= LLAMA3_RANKS)
            return LAP_FAIL(
                error, LAP_ERROR_UNSUPPORTED,
                "this tiktoken vocabulary is larger than Llama 3's, so its pattern and special tokens "
                "are unknown; give the model's tokenizer.json with --tokenizer");
        LAP_TRY(lap_token_set(tokenizer, l.rank, (lap_text){l.bytes, l.length}, LAP_TOKEN_NORMAL, error));
        tokenizer->tokens.items[l.rank].score = -(float)l.rank;
    }
    bool complete = tokenizer->ids.entries.count == tokenizer->tokens.count;
    for (int byte = 0; complete && byte <= UINT8_MAX; byte++)
        complete = lap_map_get(&tokenizer->ids, &(uint8_t){(uint8_t)byte}, 1) >= 0;
    if (!complete)
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "some ranks or single bytes are missing; download the file again");
    return LAP_OK;
}

static lap_status add_special_tokens(lap_tokenizer *tokenizer, lap_error *error) {
    tokenizer->info.bos = (int32_t)tokenizer->tokens.count;
    for (size_t i = 0, reserved = 0; i < LLAMA3_SPECIAL_TOKENS; i++) {
        char numbered[64];
        const char *name = i < LAP_COUNT(special_names) ? special_names[i] : NULL;
        if (!name) snprintf(numbered, sizeof numbered, "<|reserved_special_token_%zu|>", reserved++);
        LAP_TRY(lap_token_set(tokenizer, tokenizer->tokens.count, lap_text_of(name ? name : numbered),
                              LAP_TOKEN_CONTROL, error));
    }
    lap_stop_add_known(tokenizer, NULL);
    return LAP_OK;
}

lap_status lap_read_tiktoken(lap_tokenizer *tokenizer, const uint8_t *data, size_t size, lap_error *error) {
    tokenizer->byte_level = tokenizer->by_score = true;
    LAP_TRY(read_ranks(tokenizer, lap_skip_byte_order_mark(data, size), error));
    LAP_TRY(lap_preset_apply(tokenizer, lap_text_of("llama-bpe"), error));
    return add_special_tokens(tokenizer, error);
}
