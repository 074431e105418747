#include "text/markers.h"

#include "base/arith.h"

enum { MAX_TAG_BYTES = 64 };

// Files often name only one of the tokens that their model ends with. Like llama.cpp, we know the others.
static const char *const stops[] = {
    // of a text
    "<|end_of_text|>", "<|endoftext|>", "</s>", "<eos>", "[EOS]", "<｜end▁of▁sentence｜>",
    // of a turn
    "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>", "<end_of_turn>",
    "<end_of_utterance>", "<turn|>", "[EOT]",
    // of the code that fills a gap
    "<EOT>", "_<EOT>", "▁<EOT>", "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>",
    "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>", "<|file_sep|>"};
static const char *const turn_starts[] = {"<start_of_turn>", "<|im_start|>"};
// A template may build these tags from a role, or leave them for the model to write.
static const char *const tag_names[] = {"system", "user",      "assistant",    "tool",
                                        "think",  "tool_call", "tool_response"};

static bool is_among(lap_text text, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (lap_text_is(text, names[i])) return true;
    return false;
}

static bool has(const lap_tokenizer *tokenizer, const char *text) {
    return lap_token_named(tokenizer, lap_text_of(text)) >= 0;
}

static bool names_a_stop(const lap_tokenizer *tokenizer, size_t id) {
    const lap_text text = lap_token_text(tokenizer, id);
    const lap_token_kind kind = tokenizer->tokens.items[id].kind;
    // Qwen's and Gemma's is HTML.
    if (lap_text_is(text, "</s>"))
        return kind == LAP_TOKEN_CONTROL || (kind == LAP_TOKEN_USER && !has(tokenizer, "<eos>"));
    // In OpenAI's harmony format, more of the answer follows it.
    if (lap_text_is(text, "<|end|>")) return !has(tokenizer, "<|return|>");
    return is_among(text, stops, LAP_COUNT(stops));
}

void lap_stop_add(lap_tokenizer *tokenizer, int64_t id) {
    size_t *count = &tokenizer->info.stop_token_count;
    if (id < 0 || (uint64_t)id >= tokenizer->tokens.count || *count == LAP_MAX_STOPS) return;
    for (size_t i = 0; i < *count; i++)
        if (tokenizer->stops[i] == id) return;
    tokenizer->stops[(*count)++] = (int32_t)id;
}

bool lap_stop_is_known(const lap_tokenizer *tokenizer, int32_t id) {
    return (size_t)id < tokenizer->tokens.count && lap_kind_is_added(tokenizer->tokens.items[id].kind) &&
           names_a_stop(tokenizer, (size_t)id);
}

void lap_stop_add_known(lap_tokenizer *tokenizer, const char *source) {
    for (int32_t id = 0; (size_t)id < tokenizer->tokens.count; id++) {
        const lap_text text = lap_token_text(tokenizer, (size_t)id);
        if (lap_stop_is_known(tokenizer, id) &&
            (!source || memmem(source, strlen(source), text.data, text.length)))
            lap_stop_add(tokenizer, id);
    }
}

bool lap_is_tag(lap_text text) {
    if (text.length < strlen("<a>") || text.length > MAX_TAG_BYTES) return false;
    const char first = text.data[0], last = text.data[text.length - 1];
    return (first == '<' && last == '>') || (first == '[' && last == ']');
}

void lap_markers_make_special(lap_tokenizer *tokenizer) {
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        const lap_text text = lap_token_text(tokenizer, id);
        uint8_t *kind = &tokenizer->tokens.items[id].kind;
        if ((*kind == LAP_TOKEN_USER || (*kind == LAP_TOKEN_NORMAL && lap_is_tag(text))) &&
            (names_a_stop(tokenizer, id) || is_among(text, turn_starts, LAP_COUNT(turn_starts))))
            *kind = LAP_TOKEN_CONTROL;
    }
}

static lap_text name_of(lap_text tag) {
    size_t start = 1, end = tag.length - 1;
    while (start < end && (tag.data[start] == '|' || tag.data[start] == '/')) start++;
    while (start < end && tag.data[end - 1] == '|') end--;
    return lap_text_slice(tag, start, end);
}

static void flag_spelled(const lap_map *tags, lap_text source, bool *markup) {
    for (size_t start = 0; start < source.length; start++) {
        if (source.data[start] != '<' && source.data[start] != '[') continue;
        for (size_t end = start; end <= LAP_MIN(start + MAX_TAG_BYTES, source.length); end++) {
            const lap_text text = lap_text_slice(source, start, end);
            const int32_t id = lap_is_tag(text) ? lap_map_get(tags, text.data, text.length) : -1;
            if (id >= 0) markup[id] = true;
        }
    }
}

bool lap_markup_find(const lap_tokenizer *tokenizer, lap_text source, bool *markup) {
    lap_map tags = {0};
    bool complete = true;
    for (int32_t id = 0; complete && (size_t)id < tokenizer->tokens.count; id++) {
        const lap_text text = lap_token_text(tokenizer, (size_t)id);
        if (tokenizer->tokens.items[id].kind != LAP_TOKEN_USER || !lap_is_tag(text)) continue;
        markup[id] = is_among(name_of(text), tag_names, LAP_COUNT(tag_names));
        complete = lap_map_put(&tags, text.data, text.length, id);
    }
    flag_spelled(&tags, source, markup);
    for (size_t i = 0; i < tokenizer->info.stop_token_count; i++) {
        const size_t id = (size_t)tokenizer->stops[i]; // which a template may write as `eos_token`
        markup[id] |=
            tokenizer->tokens.items[id].kind == LAP_TOKEN_USER && lap_is_tag(lap_token_text(tokenizer, id));
    }
    lap_map_free(&tags);
    return complete;
}
