// The readers of tokenizer files. Each fills a tokenizer from lap_tokenizer_create, and keeps nothing of
// `data`.
#ifndef LAP_TEXT_READ_H
#define LAP_TEXT_READ_H

#include "base/json.h"
#include "text/tokenizer.h"

typedef lap_status lap_tokenizer_reader(lap_tokenizer *tokenizer, const uint8_t *data, size_t size,
                                        lap_error *error);

lap_tokenizer_reader lap_read_tokenizer_json, lap_read_tiktoken, lap_read_sentencepiece, lap_read_llama2c,
    lap_read_gguf_vocabulary;

// Whether a file starts as one of that format does.
bool lap_is_tiktoken(const uint8_t *data, size_t size);
bool lap_is_sentencepiece(const uint8_t *data, size_t size);
bool lap_is_llama2c(const uint8_t *data, size_t size);

// Sets an added token from its description in tokenizer.json or tokenizer_config.json.
lap_status lap_read_added_token(lap_tokenizer *tokenizer, size_t id, const lap_json *token, lap_error *error);

// The JSON files that accompany a Hugging Face tokenizer. Any may be NULL.
typedef struct lap_companions {
    const lap_json *tokenizer_config, *special_tokens_map, *added_tokens, *generation_config, *config;
    bool beside_json; // a tokenizer.json has settled how text is encoded
} lap_companions;

// Takes their added tokens, settings, BOS, stop tokens and chat template; the second, only the added tokens.
lap_status lap_read_companions(lap_tokenizer *tokenizer, const lap_companions *files, lap_error *error);
lap_status lap_read_added_tokens(lap_tokenizer *tokenizer, const lap_companions *files, lap_error *error);

lap_status lap_set_chat_template(lap_tokenizer *tokenizer, lap_text source, lap_error *error);

// Empty for anything but a string.
static inline lap_text lap_json_text(const lap_json *value) {
    return lap_json_is(value, LAP_JSON_STRING) ? (lap_text){value->string, value->count} : lap_text_of("");
}

// The number of items or members, or 0 if the value is of another kind.
static inline size_t lap_json_count(const lap_json *value, lap_json_kind kind) {
    return lap_json_is(value, kind) ? value->count : 0;
}

static inline bool lap_json_flag(const lap_json *object, const char *key, bool otherwise) {
    const lap_json *value = lap_json_get(object, key);
    return lap_json_is(value, LAP_JSON_BOOL) ? value->boolean : otherwise;
}

// A token is given by its text, or by an object that holds it.
static inline lap_text lap_json_token(const lap_json *token) {
    const lap_json *content = lap_json_get(token, "content");
    return lap_json_text(content ? content : token);
}

// Members such as "eos_token" and "image_token", but no flag such as "add_bos_token".
static inline bool lap_names_a_role(const lap_json_member *member) {
    const char *ending = strrchr(member->key.string, '_');
    return ending && strcmp(ending, "_token") == 0 && member->value.kind != LAP_JSON_BOOL;
}

static inline const lap_json *lap_added_tokens_decoder(const lap_companions *files) {
    return lap_json_get(files->tokenizer_config, "added_tokens_decoder");
}

#endif
