#include "text/to_gguf.h"

#include <stdio.h>
#include <stdlib.h>

#include "text/gguf_keys.h"
#include "text/markers.h"
#include "text/presets.h"

// SentencePiece's score for a piece that should come last.
static const float LOWEST_SCORE = -1e9F;

typedef struct exporter {
    const lap_tokenizer *tokenizer;
    size_t count; // of tokens, with the padding
    lap_gguf_writer *writer;
    lap_arena arena;
    lap_bytes scratch;                 // the string being put together
    LAP_LIST(lap_gguf_string) strings; // the array being put together
} exporter;

// Most functions here are false if memory runs out.

static bool append(exporter *e, lap_text text) {
    return lap_bytes_append(&e->scratch, text.data, text.length);
}

static bool append_spelled(exporter *e, lap_text text) {
    return e->tokenizer->byte_level ? lap_spell_bytes(&e->scratch, text) : append(e, text);
}

static bool append_token(exporter *e, size_t id) {
    const lap_text text = lap_token_text(e->tokenizer, id);
    return e->tokenizer->tokens.items[id].kind == LAP_TOKEN_NORMAL ? append_spelled(e, text)
                                                                   : append(e, text);
}

static bool end_string(exporter *e) {
    const lap_gguf_string string = {lap_arena_text(&e->arena, e->scratch.items, e->scratch.count),
                                    e->scratch.count};
    e->scratch.count = 0;
    return string.text && LAP_PUSH(&e->strings, string);
}

static void end_array(exporter *e, const char *key) {
    lap_gguf_put_text_array(e->writer, key, e->strings.items, e->strings.count);
    e->strings.count = 0;
}

static bool put_tokens(exporter *e) {
    int32_t *kinds = LAP_NEW(&e->arena, int32_t, e->count);
    uint8_t *matches = LAP_NEW(&e->arena, uint8_t, e->count), any_match = 0;
    if (!kinds || !matches) return false;
    for (size_t id = 0; id < e->count; id++) {
        const lap_token token =
            id < e->tokenizer->tokens.count ? e->tokenizer->tokens.items[id] : (lap_token){0};
        char padding[32];
        snprintf(padding, sizeof padding, "[PAD%zu]", id);
        if (!(token.length ? append_token(e, id) : append(e, lap_text_of(padding))) || !end_string(e))
            return false;
        kinds[id] = token.length ? token.kind : LAP_TOKEN_UNUSED;
        any_match |= matches[id] = token.match;
    }
    end_array(e, LAP_KEY_TOKENS);
    lap_gguf_put_i32_array(e->writer, LAP_KEY_KINDS, kinds, e->count);
    if (any_match) lap_gguf_put_u8_array(e->writer, LAP_KEY_OWN_MATCH, matches, e->count);
    return true;
}

static bool add_merge(exporter *e, lap_text token, size_t cut) {
    return append_spelled(e, lap_text_slice(token, 0, cut)) && append(e, lap_text_of(" ")) &&
           append_spelled(e, lap_text_slice(token, cut, token.length)) && end_string(e);
}

static bool add_listed_merges(exporter *e) {
    for (size_t i = 0; i < e->tokenizer->merges.count; i++) {
        const lap_merge merge = e->tokenizer->merges.items[i];
        const lap_text token = lap_token_text(e->tokenizer, (size_t)merge.token);
        if (merge.cut > 0 && merge.cut < token.length && !add_merge(e, token, merge.cut)) return false;
    }
    return true;
}

typedef struct left_part {
    int32_t id;
    size_t length;
} left_part;

static int compare_parts(const void *a, const void *b) {
    return ((const left_part *)a)->id - ((const left_part *)b)->id;
}

// tiktoken merges any two tokens that spell a third, lowest id first. Ties go in the order that transformers
// gives them.
static bool add_implied_merges(exporter *e) {
    const lap_tokenizer *tokenizer = e->tokenizer;
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        if (tokenizer->tokens.items[id].kind != LAP_TOKEN_NORMAL) continue;
        const lap_text text = lap_token_text(tokenizer, id);
        left_part parts[LAP_MAX_TOKEN_BYTES];
        size_t count = 0;
        for (size_t cut = 1; cut < text.length; cut++) {
            const int32_t left = lap_map_get(&tokenizer->ids, text.data, cut);
            if (left >= 0 && lap_map_get(&tokenizer->ids, text.data + cut, text.length - cut) >= 0)
                parts[count++] = (left_part){left, cut};
        }
        qsort(parts, count, sizeof *parts, compare_parts);
        for (size_t i = 0; i < count; i++)
            if (!add_merge(e, text, parts[i].length)) return false;
    }
    return true;
}

static bool put_gpt2(exporter *e, const char *pre) {
    lap_gguf_put_text(e->writer, LAP_KEY_MODEL, "gpt2");
    lap_gguf_put_text(e->writer, LAP_KEY_PRE, pre);
    if (!(e->tokenizer->by_score ? add_implied_merges(e) : add_listed_merges(e))) return false;
    end_array(e, LAP_KEY_MERGES);
    return true;
}

// Where there is a list of merges, a token scores by the first that makes it.
static bool put_scores(exporter *e) {
    const lap_tokenizer *tokenizer = e->tokenizer;
    float *scores = LAP_NEW(&e->arena, float, e->count);
    if (!scores) return false;
    for (size_t id = 0; id < e->count; id++)
        scores[id] = tokenizer->by_score && id < tokenizer->tokens.count ? tokenizer->tokens.items[id].score
                                                                         : LOWEST_SCORE;
    for (size_t rank = tokenizer->merges.count; rank-- > 0;)
        scores[tokenizer->merges.items[rank].token] = -(float)rank;
    lap_gguf_put_f32_array(e->writer, LAP_KEY_SCORES, scores, e->count);
    return true;
}

static bool put_llama(exporter *e) {
    const lap_tokenizer *tokenizer = e->tokenizer;
    const lap_text map = tokenizer->character_map;
    lap_gguf_put_text(e->writer, LAP_KEY_MODEL, "llama");
    lap_gguf_put_text(e->writer, LAP_KEY_PRE, "default");
    lap_gguf_put_bool(e->writer, LAP_KEY_ADDS_SPACE, lap_space_comes_first(tokenizer->extra_space));
    if (tokenizer->squeezes_spaces) lap_gguf_put_bool(e->writer, LAP_KEY_SQUEEZES, true);
    if (map.length)
        lap_gguf_put_u8_array(e->writer, LAP_KEY_CHARACTER_MAP, (const uint8_t *)map.data, map.length);
    for (size_t i = 0; i < tokenizer->pattern_count; i++)
        if (!append(e, lap_text_of(tokenizer->patterns[i].source)) || !end_string(e)) return false;
    if (tokenizer->pattern_count) end_array(e, LAP_KEY_OWN_PATTERNS);
    if (!add_listed_merges(e)) return false;
    if (!tokenizer->by_score) end_array(e, LAP_KEY_OWN_MERGES);
    return put_scores(e);
}

static void put_id(lap_gguf_writer *writer, const char *key, int32_t id) {
    if (id >= 0) lap_gguf_put_u32(writer, key, (uint32_t)id);
}

// llama.cpp reads three stop tokens by id and knows others by name, so the last two places go to those it
// would miss.
static void put_stops(const exporter *e, const lap_model_info *model) {
    const lap_tokenizer_info *own = &e->tokenizer->info;
    const char *const keys[] = {LAP_KEY_EOS, LAP_KEY_EOT, LAP_KEY_EOM, NULL}, *const *key = keys;
    int32_t stops[2 * LAP_MAX_STOPS];
    size_t count = 0;
    const int32_t eos = lap_role_id(e->tokenizer, "eos_token"); // the one that templates write
    if (eos >= 0) put_id(e->writer, *key++, stops[count++] = eos);
    for (size_t i = 0; i < own->stop_token_count + model->stop_token_count && count < 2 * LAP_MAX_STOPS;
         i++) {
        const int32_t id =
            i < own->stop_token_count ? own->stop_tokens[i] : model->stop_tokens[i - own->stop_token_count];
        bool wanted = id >= 0 && (size_t)id < e->count;
        for (size_t j = 0; j < count; j++) wanted = wanted && stops[j] != id;
        if (!wanted) continue;
        if (*key && (count == 0 || !lap_stop_is_known(e->tokenizer, id))) put_id(e->writer, *key++, id);
        stops[count++] = id;
    }
    if (count != 1) lap_gguf_put_i32_array(e->writer, LAP_KEY_STOPS, stops, count);
}

static void put_settings(const lap_tokenizer *tokenizer, lap_gguf_writer *writer) {
    put_id(writer, LAP_KEY_BOS, tokenizer->info.bos);
    put_id(writer, LAP_KEY_UNKNOWN, tokenizer->unknown);
    put_id(writer, LAP_KEY_PADDING, lap_role_id(tokenizer, "pad_token"));
    lap_gguf_put_bool(writer, LAP_KEY_ADDS_BOS, tokenizer->info.adds_bos);
    if (tokenizer->info.chat_template)
        lap_gguf_put_text(writer, LAP_KEY_CHAT_TEMPLATE, tokenizer->info.chat_template);
    lap_gguf_put_u32(writer, LAP_KEY_OWN_EXTRA_SPACE, tokenizer->extra_space);
    lap_gguf_put_u32(writer, LAP_KEY_OWN_FORM, tokenizer->form);
    lap_gguf_put_u32(writer, LAP_KEY_OWN_UNKNOWN, (uint32_t)tokenizer->unknown);
    lap_gguf_put_bool(writer, LAP_KEY_OWN_FUSES_UNKNOWN, tokenizer->fuses_unknown);
    lap_gguf_put_bool(writer, LAP_KEY_OWN_WHOLE_WORDS, tokenizer->whole_words);
}

lap_status lap_tokenizer_to_gguf(const lap_tokenizer *tokenizer, const lap_model_info *model,
                                 lap_gguf_writer *writer, lap_error *error) {
    const char *pre = lap_preset_name(tokenizer);
    if (lap_tokens_needed(tokenizer) > (size_t)model->vocabulary)
        return LAP_FAIL(
            error, LAP_ERROR_ARGUMENT,
            "the tokenizer has %d tokens but the model only %d; give the model's own with --tokenizer",
            tokenizer->info.vocabulary, model->vocabulary);
    if (tokenizer->byte_level && !pre)
        return LAP_FAIL(
            error, LAP_ERROR_UNSUPPORTED,
            "GGUF has no name for the way this tokenizer cuts words; it can hold the pre-tokenizers of "
            "Llama 3, SmolLM, GPT-2, Qwen2, GPT-4o, Tekken, and DeepSeek's Coder and V3");
    exporter e = {.tokenizer = tokenizer, .count = (size_t)model->vocabulary, .writer = writer};
    const bool complete = (tokenizer->byte_level ? put_gpt2(&e, pre) : put_llama(&e)) && put_tokens(&e);
    put_stops(&e, model);
    put_settings(tokenizer, writer);
    free(e.scratch.items);
    free(e.strings.items);
    lap_arena_free(&e.arena);
    return complete ? LAP_OK : LAP_NO_MEMORY(error);
}
