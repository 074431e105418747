// Reads the JSON files that transformers saves beside a tokenizer.
#include "text/markers.h"
#include "text/presets.h"
#include "text/read.h"

enum { FEWEST_TEKKEN_TOKENS = 100000 };

static int32_t token_at(const lap_tokenizer *tokenizer, const lap_json *config, const char *key) {
    return lap_token_named(tokenizer, lap_json_token(lap_json_get(config, key)));
}

static lap_status read_roles(lap_tokenizer *tokenizer, const lap_json *object, lap_error *error) {
    for (size_t i = 0; i < lap_json_count(object, LAP_JSON_OBJECT); i++) {
        const lap_json_member *member = &object->members[i];
        if (lap_names_a_role(member))
            LAP_TRY(lap_role_set(tokenizer, member->key.string, lap_json_token(&member->value), error));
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
    source = lap_skip_byte_order_mark(source.data, source.length);
    if (!source.length) return LAP_OK;
    tokenizer->info.chat_template = lap_arena_text(&tokenizer->arena, source.data, source.length);
    return tokenizer->info.chat_template ? LAP_OK : LAP_NO_MEMORY(error);
}

static bool is_model_type(const lap_companions *files, const char *type) {
    return lap_text_is(lap_json_text(lap_json_get(files->config, "model_type")), type);
}

// transformers' LlamaTokenizer takes only the pieces of a SentencePiece model, and decides on spaces itself.
// For Mistral and Phi-3 it passes over that class, and like the others follows the model.
static void read_spaces(lap_tokenizer *tokenizer, const lap_companions *files) {
    const lap_json *config = files->tokenizer_config;
    const bool is_llama =
        lap_text_starts(lap_json_text(lap_json_get(config, "tokenizer_class")), "LlamaTokenizer") &&
        !is_model_type(files, "mistral") && !is_model_type(files, "phi3");
    if (is_llama) {
        tokenizer->extra_space =
            lap_json_flag(config, "add_prefix_space", true) ? LAP_SPACE_IF_MISSING : LAP_SPACE_NEVER;
        tokenizer->squeezes_spaces = false;
        tokenizer->character_map.length = 0;
    }
    if (lap_space_comes_first(tokenizer->extra_space) && !lap_json_flag(config, "legacy", !is_llama))
        tokenizer->extra_space = LAP_SPACE_IF_FIRST;
}

static lap_status read_settings(lap_tokenizer *tokenizer, const lap_companions *files, lap_error *error) {
    const lap_json *config = files->tokenizer_config;
    if (lap_json_flag(config, "split_special_tokens", false))
        return LAP_FAIL(
            error, LAP_ERROR_UNSUPPORTED,
            "split_special_tokens is not supported; take it out of tokenizer_config.json, and mark "
            "the text as literal");
    if (!files->beside_json) {
        tokenizer->info.adds_bos = lap_json_flag(config, "add_bos_token", tokenizer->info.adds_bos);
        if (!tokenizer->byte_level) read_spaces(tokenizer, files);
        lap_markers_make_special(tokenizer);
    }
    // Some of Mistral's tokenizer.json files have Llama 3's pattern in place of their own.
    if (!lap_json_flag(config, "fix_mistral_regex", false) || !is_model_type(files, "mistral") ||
        tokenizer->tokens.count <= FEWEST_TEKKEN_TOKENS || !tokenizer->pattern_count)
        return LAP_OK;
    lap_pattern_free(&tokenizer->patterns[0]);
    tokenizer->patterns[0] = (lap_pattern){0};
    return lap_pattern_compile(&tokenizer->arena, lap_text_of(LAP_PATTERN_TEKKEN), &tokenizer->patterns[0],
                               error);
}

// A later file has the last word, but stop tokens add up.
static lap_status read_names(lap_tokenizer *tokenizer, const lap_json *file, bool bos_is_settled,
                             lap_error *error) {
    const int32_t bos = token_at(tokenizer, file, "bos_token");
    if (bos >= 0 && !bos_is_settled) tokenizer->info.bos = bos;
    lap_stop_add(tokenizer, token_at(tokenizer, file, "eos_token"));
    read_stop_ids(tokenizer, lap_json_get(file, "eos_token_id"));
    LAP_TRY(read_roles(tokenizer, file, error));
    LAP_TRY(read_roles(tokenizer, lap_json_get(file, "extra_special_tokens"), error));
    return lap_set_chat_template(tokenizer, default_template(lap_json_get(file, "chat_template")), error);
}

lap_status lap_read_companions(lap_tokenizer *tokenizer, const lap_companions *files, lap_error *error) {
    LAP_TRY(lap_read_added_tokens(tokenizer, files, error));
    LAP_TRY(read_settings(tokenizer, files, error));
    const bool bos_is_settled = files->beside_json && tokenizer->info.adds_bos;
    // As in transformers, special_tokens_map.json gives way only to a tokenizer_config.json of the newer
    // kind, and the model's configuration stands in for a missing generation_config.json.
    const lap_json *map = files->special_tokens_map;
    const bool is_newer = lap_added_tokens_decoder(files);
    LAP_TRY(read_names(tokenizer, is_newer ? map : files->tokenizer_config, bos_is_settled, error));
    LAP_TRY(read_names(tokenizer, is_newer ? files->tokenizer_config : map, bos_is_settled, error));
    return read_names(tokenizer, files->generation_config ? files->generation_config : files->config,
                      bos_is_settled, error);
}
