// Reads the added tokens that transformers takes from the files beside a tokenizer.
#include <stdlib.h>

#include "base/arith.h"
#include "text/markers.h"
#include "text/read.h"

// In the order in which transformers gives ids to those that are new.
static const char *const standard_roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                             "pad_token", "cls_token", "mask_token"};

typedef struct reader {
    lap_tokenizer *tokenizer;
    const lap_companions *files;
    lap_map added; // ids by text
    lap_error *error;
} reader;

static uint8_t match_of(const lap_json *token, bool special) {
    return (lap_json_flag(token, "lstrip", false) ? LAP_MATCH_STRIP_LEFT : 0) |
           (lap_json_flag(token, "rstrip", false) ? LAP_MATCH_STRIP_RIGHT : 0) |
           (lap_json_flag(token, "single_word", false) ? LAP_MATCH_WHOLE_WORD : 0) |
           (lap_json_flag(token, "normalized", !special) ? LAP_MATCH_NORMALIZED : 0);
}

static lap_status set(lap_tokenizer *tokenizer, size_t id, const lap_json *token, bool special,
                      lap_error *error) {
    const lap_text text = lap_json_token(token);
    if (!text.length) return LAP_FAIL(error, LAP_ERROR_FORMAT, "added token %zu has no \"content\"", id);
    LAP_TRY(lap_token_set(tokenizer, id, text, special ? LAP_TOKEN_CONTROL : LAP_TOKEN_USER, error));
    tokenizer->tokens.items[id].match = match_of(token, special);
    return LAP_OK;
}

lap_status lap_read_added_token(lap_tokenizer *tokenizer, size_t id, const lap_json *token,
                                lap_error *error) {
    return set(tokenizer, id, token, lap_json_flag(token, "special", false), error);
}

static lap_token_kind kind_of(const lap_tokenizer *tokenizer, size_t id) {
    return id < tokenizer->tokens.count ? tokenizer->tokens.items[id].kind : LAP_TOKEN_ABSENT;
}

// What is special stays so. SentencePiece's dummy prefix is no part of a token that is added to it.
static lap_status add(const reader *r, size_t id, const lap_json *token, bool special) {
    lap_tokenizer *tokenizer = r->tokenizer;
    const lap_token_kind before = kind_of(tokenizer, id);
    // Such a piece as Gemma's run of spaces is found only where spaces have been marked.
    if (before == LAP_TOKEN_USER && !r->files->beside_json &&
        lap_text_has_space_mark(lap_json_token(token)) &&
        lap_text_equals(lap_token_text(tokenizer, id), lap_json_token(token)) && !special)
        return LAP_OK;
    LAP_TRY(set(tokenizer, id, token, special, r->error));
    if (lap_kind_is_special(before)) tokenizer->tokens.items[id].kind = before;
    if (!r->files->beside_json) tokenizer->tokens.items[id].match &= ~LAP_MATCH_NORMALIZED;
    return LAP_OK;
}

// An object from ids to tokens. It may rename the pieces of a tokenizer.model, but not what a tokenizer.json
// has added.
static lap_status read_decoder(const reader *r, const lap_json *tokens) {
    for (size_t i = 0; i < lap_json_count(tokens, LAP_JSON_OBJECT); i++) {
        const lap_text key = lap_json_text(&tokens->members[i].key);
        const lap_json *token = &tokens->members[i].value;
        if (!key.length || strspn(key.data, "0123456789") != key.length)
            return LAP_FAIL(r->error, LAP_ERROR_FORMAT,
                            "the key \"%.*s\" of added_tokens_decoder is not an id", LAP_QUOTE(key));
        const size_t id = strtoul(key.data, NULL, 10);
        if (!r->files->beside_json || !lap_kind_is_added(kind_of(r->tokenizer, id)) ||
            lap_text_equals(lap_token_text(r->tokenizer, id), lap_json_token(token)))
            LAP_TRY(add(r, id, token, lap_json_flag(token, "special", false)));
    }
    return LAP_OK;
}

// An object from texts to ids.
static lap_status read_added_tokens_file(const reader *r, const lap_json *tokens) {
    for (size_t i = 0; i < lap_json_count(tokens, LAP_JSON_OBJECT); i++) {
        const lap_json_member *token = &tokens->members[i];
        int64_t id;
        if (!lap_json_integer(&token->value, 0, INT32_MAX, &id))
            return LAP_FAIL(r->error, LAP_ERROR_FORMAT,
                            "the token \"%.*s\" of added_tokens.json has no valid id",
                            LAP_QUOTE(lap_json_text(&token->key)));
        if (!r->files->beside_json || !lap_kind_is_added(kind_of(r->tokenizer, (size_t)id)))
            LAP_TRY(add(r, (size_t)id, &token->key, false));
    }
    return LAP_OK;
}

static lap_status remember(reader *r, size_t id) {
    const lap_text text = lap_token_text(r->tokenizer, id);
    return lap_map_put(&r->added, text.data, text.length, (int32_t)id) ? LAP_OK : LAP_NO_MEMORY(r->error);
}

// A token that the files call special is added, after all others if the vocabulary lacks it. A word that only
// serves as padding, such as "!", must still be printed.
static lap_status read_special(reader *r, const lap_json *token) {
    lap_tokenizer *tokenizer = r->tokenizer;
    const lap_text text = lap_json_token(token);
    if (!text.length) return LAP_OK;
    const int32_t added = lap_map_get(&r->added, text.data, text.length);
    if (added >= 0) {
        const bool described = r->files->beside_json || lap_added_tokens_decoder(r->files);
        if (!described && kind_of(tokenizer, (size_t)added) == LAP_TOKEN_USER && lap_is_tag(text))
            tokenizer->tokens.items[added].kind = LAP_TOKEN_CONTROL;
        if (!described && lap_json_is(token, LAP_JSON_OBJECT))
            tokenizer->tokens.items[added].match = match_of(token, true) & ~LAP_MATCH_NORMALIZED;
        return LAP_OK;
    }
    const int32_t ordinary = lap_map_get(&tokenizer->ids, text.data, text.length);
    const size_t id = ordinary < 0 ? tokenizer->tokens.count : (size_t)ordinary;
    LAP_TRY(add(r, id, token, true));
    if (ordinary >= 0 && !lap_is_tag(text)) tokenizer->tokens.items[id].kind = LAP_TOKEN_USER;
    return remember(r, id);
}

static lap_status read_roles(reader *r, const lap_json *object) {
    for (size_t i = 0; i < lap_json_count(object, LAP_JSON_OBJECT); i++)
        if (lap_names_a_role(&object->members[i])) LAP_TRY(read_special(r, &object->members[i].value));
    return LAP_OK;
}

// Either may be NULL. The second has the last word.
static lap_status read_specials(reader *r, const lap_json *config, const lap_json *map) {
    for (size_t i = 0; i < LAP_COUNT(standard_roles); i++) {
        const lap_json *token = lap_json_get(map, standard_roles[i]);
        LAP_TRY(read_special(r, token ? token : lap_json_get(config, standard_roles[i])));
    }
    const lap_json *const files[] = {config, map};
    for (size_t f = 0; f < LAP_COUNT(files); f++) {
        const lap_json *extra = lap_json_get(files[f], "extra_special_tokens");
        LAP_TRY(read_roles(r, files[f]));
        LAP_TRY(read_roles(r, extra));
        if (!lap_json_count(extra, LAP_JSON_ARRAY))
            extra = lap_json_get(files[f], "additional_special_tokens");
        for (size_t i = 0; i < lap_json_count(extra, LAP_JSON_ARRAY); i++)
            LAP_TRY(read_special(r, &extra->items[i]));
    }
    return LAP_OK;
}

// added_tokens_decoder has taken the place of two older files.
static lap_status read_all(reader *r) {
    const lap_json *decoder = lap_added_tokens_decoder(r->files);
    LAP_TRY(decoder ? read_decoder(r, decoder) : read_added_tokens_file(r, r->files->added_tokens));
    for (size_t id = 0; id < r->tokenizer->tokens.count; id++)
        if (lap_kind_is_added(kind_of(r->tokenizer, id))) LAP_TRY(remember(r, id));
    return read_specials(r, r->files->tokenizer_config, decoder ? NULL : r->files->special_tokens_map);
}

lap_status lap_read_added_tokens(lap_tokenizer *tokenizer, const lap_companions *files, lap_error *error) {
    reader r = {tokenizer, files, .error = error};
    const lap_status status = read_all(&r);
    lap_map_free(&r.added);
    return status;
}
