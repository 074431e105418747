// Reads the JSON files that transformers saves beside a tokenizer.
#include <stdlib.h>

#include "text/read.h"

lap_status lap_read_added_token(lap_tokenizer *tokenizer, size_t id, const lap_json *token,
                                lap_error *error) {
    const bool special = lap_json_flag(token, "special", false);
    const lap_text text = lap_json_text(lap_json_get(token, "content"));
    if (!text.length) return LAP_FAIL(error, LAP_ERROR_FORMAT, "added token %zu has no \"content\"", id);
    LAP_TRY(lap_token_set(tokenizer, id, text, special ? LAP_TOKEN_CONTROL : LAP_TOKEN_USER, error));
    tokenizer->tokens.items[id].match =
        (lap_json_flag(token, "lstrip", false) ? LAP_MATCH_STRIP_LEFT : 0) |
        (lap_json_flag(token, "rstrip", false) ? LAP_MATCH_STRIP_RIGHT : 0) |
        (lap_json_flag(token, "single_word", false) ? LAP_MATCH_WHOLE_WORD : 0) |
        (lap_json_flag(token, "normalized", !special) ? LAP_MATCH_NORMALIZED : 0);
    return LAP_OK;
}

// An object from ids to tokens. What the tokenizer's own file says of an added token stands.
static lap_status read_added_tokens(lap_tokenizer *tokenizer, const lap_json *tokens, lap_error *error) {
    for (size_t i = 0; i < lap_json_count(tokens, LAP_JSON_OBJECT); i++) {
        const lap_text key = lap_json_text(&tokens->members[i].key);
        if (!key.length || strspn(key.data, "0123456789") != key.length)
            return LAP_FAIL(error, LAP_ERROR_FORMAT, "the key \"%.*s\" of added_tokens_decoder is not an id",
                            LAP_QUOTE(key));
        const size_t id = strtoul(key.data, NULL, 10);
        if (id >= tokenizer->tokens.count || !lap_kind_is_added(tokenizer->tokens.items[id].kind))
            LAP_TRY(lap_read_added_token(tokenizer, id, &tokens->members[i].value, error));
    }
    return LAP_OK;
}

// A token is named by its text, or by an object that holds it.
static lap_text token_text(const lap_json *token) {
    const lap_json *content = lap_json_get(token, "content");
    return lap_json_text(content ? content : token);
}

static int32_t token_at(const lap_tokenizer *tokenizer, const lap_json *config, const char *key) {
    return lap_token_named(tokenizer, token_text(lap_json_get(config, key)));
}

// Members such as "eos_token" and "image_token", but no flag such as "add_bos_token".
static lap_status read_roles(lap_tokenizer *tokenizer, const lap_json *object, lap_error *error) {
    for (size_t i = 0; i < lap_json_count(object, LAP_JSON_OBJECT); i++) {
        const lap_json_member *member = &object->members[i];
        const char *ending = strrchr(member->key.string, '_');
        if (ending && strcmp(ending, "_token") == 0 && member->value.kind != LAP_JSON_BOOL)
            LAP_TRY(lap_role_set(tokenizer, member->key.string, token_text(&member->value), error));
    }
    return LAP_OK;
}

// One id, or a list of them.
static void read_stop_ids(lap_tokenizer *tokenizer, const lap_json *ids) {
    int64_t id;
    if (lap_json_integer(ids, 0, INT32_MAX, &id)) lap_stop_add(tokenizer, id);
    for (size_t i = 0; i < lap_json_count(ids, LAP_JSON_ARRAY); i++)
        if (lap_json_integer(&ids->items[i], 0, INT32_MAX, &id)) lap_stop_add(tokenizer, id);
}

// One template, or a list of named ones.
static lap_text default_template(const lap_json *templates) {
    for (size_t i = 0; i < lap_json_count(templates, LAP_JSON_ARRAY); i++)
        if (lap_text_is(lap_json_text(lap_json_get(&templates->items[i], "name")), "default"))
            return lap_json_text(lap_json_get(&templates->items[i], "template"));
    return lap_json_text(templates);
}

lap_status lap_set_chat_template(lap_tokenizer *tokenizer, lap_text source, lap_error *error) {
    if (!source.length) return LAP_OK;
    tokenizer->info.chat_template = lap_arena_text(&tokenizer->arena, source.data, source.length);
    return tokenizer->info.chat_template ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_read_tokenizer_config(lap_tokenizer *tokenizer, const lap_json *config, bool bos_is_settled,
                                     lap_error *error) {
    lap_tokenizer_info *info = &tokenizer->info;
    LAP_TRY(read_added_tokens(tokenizer, lap_json_get(config, "added_tokens_decoder"), error));
    const int32_t bos = token_at(tokenizer, config, "bos_token");
    if (bos >= 0 && !(bos_is_settled && info->adds_bos)) info->bos = bos;
    if (!bos_is_settled) info->adds_bos = lap_json_flag(config, "add_bos_token", info->adds_bos);
    lap_stop_add(tokenizer, token_at(tokenizer, config, "eos_token"));
    read_stop_ids(tokenizer, lap_json_get(config, "eos_token_id"));
    LAP_TRY(read_roles(tokenizer, config, error));
    LAP_TRY(read_roles(tokenizer, lap_json_get(config, "extra_special_tokens"), error));
    return lap_set_chat_template(tokenizer, default_template(lap_json_get(config, "chat_template")), error);
}
