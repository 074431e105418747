// Reads the vocabulary in a GGUF file's metadata.
#include "base/arith.h"
#include "format/gguf.h"
#include "text/gguf_keys.h"
#include "text/markers.h"
#include "text/presets.h"
#include "text/read.h"

// The ids that a "llama" vocabulary has unless it says otherwise.
enum { DEFAULT_UNKNOWN = 0, DEFAULT_BOS = 1, DEFAULT_EOS = 2 };
enum { LLAMA3_EOT = 128009 };

static size_t count_of(const lap_gguf_value *value) {
    return value ? value->count : 0;
}

// Empty if there is no such string.
static lap_text text_at(const lap_gguf_value *value, size_t index) {
    lap_gguf_string string;
    return lap_gguf_text(value, index, &string) ? (lap_text){string.text, string.length} : lap_text_of("");
}

static int64_t integer_at(const lap_gguf_value *value, size_t index, int64_t otherwise) {
    int64_t result;
    return lap_gguf_integer(value, index, &result) ? result : otherwise;
}

static int64_t integer_of(const lap_gguf *gguf, const char *key, int64_t otherwise) {
    return integer_at(lap_gguf_get(gguf, key), 0, otherwise);
}

static lap_text architecture_of(const lap_gguf *gguf) {
    return text_at(lap_gguf_get(gguf, "general.architecture"), 0);
}

// -1 if it is outside the vocabulary, which is how some converters say "none".
static int32_t id_of(const lap_tokenizer *tokenizer, const lap_gguf *gguf, const char *key,
                     int32_t otherwise) {
    const int64_t id = integer_of(gguf, key, otherwise);
    return id >= 0 && (uint64_t)id < tokenizer->tokens.count ? (int32_t)id : -1;
}

static lap_status damaged(const char *key, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_FORMAT,
                    "%s is missing or damaged; give the model's tokenizer with --tokenizer", key);
}

static lap_status read_tokens(lap_tokenizer *tokenizer, const lap_gguf *gguf, lap_error *error) {
    const lap_gguf_value *texts = lap_gguf_get(gguf, LAP_KEY_TOKENS),
                         *kinds = lap_gguf_get(gguf, LAP_KEY_KINDS);
    const lap_gguf_value *scores = lap_gguf_get(gguf, LAP_KEY_SCORES),
                         *matches = lap_gguf_get(gguf, LAP_KEY_OWN_MATCH);
    if (!texts || texts->kind != LAP_GGUF_STRING) return damaged(LAP_KEY_TOKENS, error);
    for (size_t id = 0; id < texts->count; id++) {
        const lap_text text = text_at(texts, id);
        const bool names_byte = !tokenizer->byte_level && lap_byte_named(text) >= 0;
        int64_t kind = kinds ? integer_at(kinds, id, -1) : names_byte ? LAP_TOKEN_BYTE : LAP_TOKEN_NORMAL;
        double score = 0;
        if (kind < LAP_TOKEN_ABSENT || kind > LAP_TOKEN_BYTE) return damaged(LAP_KEY_KINDS, error);
        if (scores && !lap_gguf_number(scores, id, &score)) return damaged(LAP_KEY_SCORES, error);
        if (kind == LAP_TOKEN_BYTE && !names_byte) kind = LAP_TOKEN_NORMAL;
        LAP_TRY(lap_token_define(tokenizer, id, text, (lap_token_kind)kind, error));
        tokenizer->tokens.items[id].score = (float)score;
        tokenizer->tokens.items[id].match = (uint8_t)integer_at(matches, id, 0);
    }
    return LAP_OK;
}

// A token's kind hides that it is in the BPE vocabulary as well, where merges may need it.
static lap_status admit_other_kinds(lap_tokenizer *tokenizer, lap_error *error) {
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        const lap_text text = lap_token_text(tokenizer, id);
        if (tokenizer->tokens.items[id].kind == LAP_TOKEN_NORMAL || !text.length) continue;
        if (lap_map_get(&tokenizer->ids, text.data, text.length) < 0 &&
            !lap_map_put(&tokenizer->ids, text.data, text.length, (int32_t)id))
            return LAP_NO_MEMORY(error);
    }
    return LAP_OK;
}

// A merge that fails gets a second try with those, and then ends the reading.
static lap_status read_merges(lap_tokenizer *tokenizer, const lap_gguf_value *merges, lap_error *error) {
    for (size_t i = 0; i < merges->count; i++) {
        if (lap_merge_add_joined(tokenizer, text_at(merges, i), NULL) == LAP_OK) continue;
        LAP_TRY(admit_other_kinds(tokenizer, error));
        LAP_TRY(lap_merge_add_joined(tokenizer, text_at(merges, i), error));
    }
    return LAP_OK;
}

// The first conversions of Llama 3 are older than its pre-tokenizer's name. Ollama mends them likewise.
static lap_text pre_tokenizer_of(const lap_gguf *gguf) {
    const lap_text pre = text_at(lap_gguf_get(gguf, LAP_KEY_PRE), 0);
    if (pre.length && !lap_text_is(pre, "default")) return pre;
    const bool is_llama3 = lap_text_is(text_at(lap_gguf_get(gguf, LAP_KEY_TOKENS), LLAMA3_EOT), "<|eot_id|>");
    return lap_text_of(is_llama3 ? "llama-bpe" : "default");
}

static bool has_word(const lap_tokenizer *tokenizer, const char *text) {
    return lap_map_get(&tokenizer->ids, text, strlen(text)) >= 0;
}

static lap_status read_gpt2(lap_tokenizer *tokenizer, const lap_gguf *gguf, lap_error *error) {
    const lap_gguf_value *merges = lap_gguf_get(gguf, LAP_KEY_MERGES);
    if (!merges) return damaged(LAP_KEY_MERGES, error);
    tokenizer->byte_level = true;
    LAP_TRY(lap_preset_apply(tokenizer, pre_tokenizer_of(gguf), error));
    LAP_TRY(read_tokens(tokenizer, gguf, error));
    // Ollama calls every tokenizer.json "gpt2". Read as such, this one would lose all spaces.
    if (!has_word(tokenizer, " ") && has_word(tokenizer, LAP_SPACE_MARK))
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "the file calls a SentencePiece vocabulary \"gpt2\"; give the model's tokenizer.json "
                        "with --tokenizer");
    return read_merges(tokenizer, merges, error);
}

static lap_status read_character_map(lap_tokenizer *tokenizer, const lap_gguf_value *map, lap_error *error) {
    if (!map) return LAP_OK;
    if (map->kind != LAP_GGUF_U8 && map->kind != LAP_GGUF_I8) return damaged(LAP_KEY_CHARACTER_MAP, error);
    const char *copy = lap_arena_text(&tokenizer->arena, (const char *)map->numbers, map->count);
    tokenizer->character_map = (lap_text){copy, map->count};
    return copy ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status read_llama(lap_tokenizer *tokenizer, const lap_gguf *gguf, lap_error *error) {
    const lap_gguf_value *merges = lap_gguf_get(gguf, LAP_KEY_OWN_MERGES);
    const lap_gguf_value *patterns = lap_gguf_get(gguf, LAP_KEY_OWN_PATTERNS);
    LAP_TRY(read_tokens(tokenizer, gguf, error));
    tokenizer->by_score = !merges;
    tokenizer->fuses_unknown = tokenizer->info.adds_bos = true;
    const bool is_gemma = lap_text_starts(architecture_of(gguf), "gemma"); // Ollama leaves its key out
    tokenizer->extra_space =
        integer_of(gguf, LAP_KEY_ADDS_SPACE, !is_gemma) ? LAP_SPACE_BEFORE : LAP_SPACE_NEVER;
    tokenizer->squeezes_spaces = integer_of(gguf, LAP_KEY_SQUEEZES, false);
    tokenizer->unknown = id_of(tokenizer, gguf, LAP_KEY_UNKNOWN, DEFAULT_UNKNOWN);
    tokenizer->info.bos = DEFAULT_BOS;
    if (merges) LAP_TRY(read_merges(tokenizer, merges, error));
    for (size_t i = 0; i < count_of(patterns); i++)
        LAP_TRY(lap_pattern_add(tokenizer, text_at(patterns, i), error));
    return read_character_map(tokenizer, lap_gguf_get(gguf, LAP_KEY_CHARACTER_MAP), error);
}

static void read_special_ids(lap_tokenizer *tokenizer, const lap_gguf *gguf) {
    static const char *const keys[] = {LAP_KEY_EOT, LAP_KEY_EOM, LAP_KEY_FIM_PAD, LAP_KEY_FIM_REPOSITORY,
                                       LAP_KEY_FIM_SEPARATOR};
    lap_tokenizer_info *info = &tokenizer->info;
    const lap_gguf_value *stops = lap_gguf_get(gguf, LAP_KEY_STOPS);
    info->bos = id_of(tokenizer, gguf, LAP_KEY_BOS, info->bos);
    info->adds_bos = integer_of(gguf, LAP_KEY_ADDS_BOS, info->adds_bos);
    lap_stop_add(tokenizer, integer_of(gguf, LAP_KEY_EOS, tokenizer->byte_level || stops ? -1 : DEFAULT_EOS));
    for (size_t i = 0; i < LAP_COUNT(keys); i++) lap_stop_add(tokenizer, integer_of(gguf, keys[i], -1));
    for (size_t i = 0; i < count_of(stops); i++) lap_stop_add(tokenizer, integer_at(stops, i, -1));
    lap_stop_add_known(tokenizer, NULL);
}

static lap_status read_own_settings(lap_tokenizer *tokenizer, const lap_gguf *gguf, lap_error *error) {
    const int64_t extra_space = integer_of(gguf, LAP_KEY_OWN_EXTRA_SPACE, tokenizer->extra_space);
    const int64_t form = integer_of(gguf, LAP_KEY_OWN_FORM, tokenizer->form);
    if (extra_space < 0 || extra_space > LAP_SPACE_IF_FIRST) return damaged(LAP_KEY_OWN_EXTRA_SPACE, error);
    if (form < 0 || form > LAP_FORM_NFKC) return damaged(LAP_KEY_OWN_FORM, error);
    tokenizer->extra_space = (lap_extra_space)extra_space;
    tokenizer->form = (lap_normal_form)form;
    tokenizer->whole_words = integer_of(gguf, LAP_KEY_OWN_WHOLE_WORDS, tokenizer->whole_words);
    tokenizer->unknown = id_of(tokenizer, gguf, LAP_KEY_OWN_UNKNOWN, tokenizer->unknown);
    tokenizer->fuses_unknown = integer_of(gguf, LAP_KEY_OWN_FUSES_UNKNOWN, tokenizer->fuses_unknown);
    return LAP_OK;
}

// What other converters leave out. Phi-3's added tokens take the white space after them.
static void complete_added_tokens(lap_tokenizer *tokenizer, const lap_gguf *gguf) {
    const bool is_phi3 = !tokenizer->byte_level && lap_text_is(architecture_of(gguf), "phi3");
    lap_markers_make_special(tokenizer);
    for (size_t id = DEFAULT_EOS; is_phi3 && id < tokenizer->tokens.count; id++)
        if (lap_kind_is_added(tokenizer->tokens.items[id].kind) &&
            !lap_text_is(lap_token_text(tokenizer, id), "<|endoftext|>"))
            tokenizer->tokens.items[id].match |= LAP_MATCH_STRIP_RIGHT;
}

static lap_status read_metadata(lap_tokenizer *tokenizer, const lap_gguf *gguf, lap_error *error) {
    const lap_text model = text_at(lap_gguf_get(gguf, LAP_KEY_MODEL), 0);
    if (!model.length || lap_text_is(model, "none") || lap_text_is(model, "no_vocab"))
        return LAP_FAIL(error, LAP_ERROR_NO_TOKENIZER,
                        "the file has no tokenizer" LAP_ADVICE "; give one with --tokenizer");
    if (!lap_text_is(model, "gpt2") && !lap_text_is(model, "llama"))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the tokenizer model \"%.*s\" is not supported; only \"gpt2\" and \"llama\" are",
                        LAP_QUOTE(model));
    LAP_TRY(lap_text_is(model, "gpt2") ? read_gpt2(tokenizer, gguf, error)
                                       : read_llama(tokenizer, gguf, error));
    LAP_TRY(read_own_settings(tokenizer, gguf, error));
    if (!lap_gguf_get(gguf, LAP_KEY_OWN_FORM)) complete_added_tokens(tokenizer, gguf);
    read_special_ids(tokenizer, gguf);
    LAP_TRY(lap_role_offer(tokenizer, "pad_token", id_of(tokenizer, gguf, LAP_KEY_PADDING, -1), error));
    LAP_TRY(lap_role_offer(tokenizer, "unk_token", id_of(tokenizer, gguf, LAP_KEY_UNKNOWN, -1), error));
    return lap_set_chat_template(tokenizer, text_at(lap_gguf_get(gguf, LAP_KEY_CHAT_TEMPLATE), 0), error);
}

lap_status lap_read_gguf_vocabulary(lap_tokenizer *tokenizer, const uint8_t *data, size_t size,
                                    lap_error *error) {
    lap_arena arena = {0};
    lap_gguf gguf;
    lap_status status = lap_gguf_parse_metadata(&arena, data, size, &gguf, error);
    if (status == LAP_OK) status = read_metadata(tokenizer, &gguf, error);
    lap_arena_free(&arena);
    return status;
}
