// Text to ids: pick out added tokens, normalize, pick out normalized ones, cut into words, merge each word.
#include "text/encode.h"

#include <stdlib.h>

#include "text/bpe.h"
#include "text/normalize.h"

typedef struct encoder {
    const lap_tokenizer *tokenizer;
    lap_error *error;
    const uint8_t *literal; // these two are as in lap_added_search
    const bool *markup;
    bool drops_space; // at the start of a stretch, since normalizing adds it again
    lap_normalizer normalizer;
    lap_searcher searcher;
    lap_merger merger;
    lap_ids ids;
} encoder;

// Cuts the text with the patterns from `step` on. Matches are pieces, and so is what lies between them.
static lap_status encode_words(encoder *e, lap_text text, size_t step) {
    if (!text.length) return LAP_OK;
    if (step == e->tokenizer->pattern_count)
        return lap_bpe(e->tokenizer, &e->merger, text, &e->ids) ? LAP_OK : LAP_NO_MEMORY(e->error);
    lap_searcher_allow(&e->searcher, text.length);
    for (size_t at = 0, start, end; at < text.length; at = end) {
        LAP_TRY(lap_search(&e->searcher, &e->tokenizer->patterns[step], text, at, &start, &end, e->error));
        LAP_TRY(encode_words(e, lap_text_slice(text, at, start), step + 1));
        LAP_TRY(encode_words(e, lap_text_slice(text, start, end), step + 1));
    }
    return LAP_OK;
}

// Encodes the added tokens of raw or normalized text, and sends what lies between them on to the next stage.
static lap_status encode_text(encoder *e, lap_text text, bool normalized, bool first) {
    const lap_added_search search = {e->tokenizer, text, normalized, e->literal, e->markup};
    for (size_t at = 0; at < text.length; first = false) {
        const lap_added_match token = lap_added_next(&search, at);
        lap_text stretch = lap_text_slice(text, at, token.start);
        if (normalized) {
            LAP_TRY(lap_normalize_stretch(e->tokenizer, &e->normalizer, first, &stretch, e->error));
            LAP_TRY(encode_words(e, stretch, 0));
        } else {
            if (e->drops_space && stretch.length > 1 && stretch.data[0] == ' ')
                stretch = lap_text_slice(stretch, 1, stretch.length);
            LAP_TRY(lap_normalize(e->tokenizer, &e->normalizer, &stretch, e->error));
            LAP_TRY(encode_text(e, stretch, true, first));
        }
        if (token.id >= 0 && !LAP_PUSH(&e->ids, token.id)) return LAP_NO_MEMORY(e->error);
        at = token.end;
    }
    return LAP_OK;
}

static lap_status encode(encoder *e, lap_text text, bool adds_bos) {
    const int32_t bos = e->tokenizer->info.bos;
    const size_t valid = lap_utf8_check(text);
    if (valid < text.length)
        return LAP_FAIL(e->error, LAP_ERROR_ARGUMENT,
                        "the text is not valid UTF-8 (byte 0x%02X at offset %zu); convert it to UTF-8",
                        (uint8_t)text.data[valid], valid);
    if (adds_bos && !LAP_PUSH(&e->ids, bos)) return LAP_NO_MEMORY(e->error);
    LAP_TRY(encode_text(e, text, false, true));
    if (adds_bos && e->ids.count > 1 && e->ids.items[1] == bos)
        memmove(e->ids.items, e->ids.items + 1, --e->ids.count * sizeof *e->ids.items);
    return LAP_OK;
}

// Gives the ids to the caller, and frees the rest.
static lap_status finish(encoder *e, lap_status status, lap_tokens *tokens) {
    *tokens = (lap_tokens){e->ids.items, e->ids.count};
    if (status != LAP_OK) lap_tokens_free(tokens);
    lap_normalizer_free(&e->normalizer);
    lap_searcher_free(&e->searcher);
    lap_merger_free(&e->merger);
    return status;
}

// `*literal` stays NULL if no span is.
static lap_status join_spans(const lap_span *spans, size_t count, lap_bytes *text, uint8_t **literal,
                             lap_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!spans[i].text && spans[i].length)
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "span %zu has a length and no text", i + 1);
        if (!lap_bytes_append(text, spans[i].text, spans[i].length)) return LAP_NO_MEMORY(error);
    }
    for (size_t i = 0, at = 0, length; i < count; i++, at += length) {
        length = spans[i].length;
        if (!spans[i].literal || !length) continue;
        if (!*literal) *literal = calloc(text->count, 1);
        if (!*literal) return LAP_NO_MEMORY(error);
        memset(*literal + at, LAP_NO_SPECIAL, length);
    }
    return LAP_OK;
}

lap_status lap_encode(const lap_tokenizer *tokenizer, const lap_span *spans, size_t span_count,
                      unsigned flags, lap_tokens *tokens, lap_error *error) {
    lap_bytes text = {0};
    uint8_t *literal = NULL;
    lap_status status = join_spans(spans, span_count, &text, &literal, error);
    encoder e = {.tokenizer = tokenizer, .error = error, .literal = literal};
    if (status == LAP_OK)
        status = encode(&e, lap_text_in(&text), tokenizer->info.adds_bos && !(flags & LAP_ENCODE_NO_BOS));
    free(text.items);
    free(literal);
    return finish(&e, status, tokens);
}

static bool has_markup(const encoder *e, lap_text text, bool normalized, const bool *markup) {
    const lap_added_search search = {e->tokenizer, text, .normalized = normalized};
    for (size_t at = 0; at < text.length; at++) {
        const int32_t id = lap_added_at(&search, at).id;
        if (id >= 0 && markup[id]) return true;
    }
    return false;
}

// Seeking a normalized token in the raw text can move a dummy prefix. So markup is set apart only where a
// message spells some, and any other prompt is encoded just as transformers does it.
static lap_status guard_markup(encoder *e, lap_text text, const bool *markup) {
    for (size_t start = 0, end; e->literal && !e->markup && start < text.length; start = end + 1) {
        for (end = start; end < text.length && e->literal[end] & LAP_NO_MARKUP;) end++;
        const lap_text raw = lap_text_slice(text, start, end);
        lap_text normal = raw;
        LAP_TRY(lap_normalize(e->tokenizer, &e->normalizer, &normal, e->error));
        if (has_markup(e, raw, false, markup) || has_markup(e, normal, true, markup)) e->markup = markup;
    }
    return LAP_OK;
}

lap_status lap_encode_prompt(const lap_tokenizer *tokenizer, lap_text text, const uint8_t *literal,
                             const bool *markup, lap_tokens *tokens, lap_error *error) {
    encoder e = {.tokenizer = tokenizer, .error = error, .literal = literal};
    // Templates spell out the space that SentencePiece adds after a special token.
    e.drops_space = tokenizer->by_score && tokenizer->extra_space == LAP_SPACE_BEFORE;
    const lap_status status = guard_markup(&e, text, markup);
    return finish(&e, status == LAP_OK ? encode(&e, text, false) : status, tokens);
}

void lap_tokens_free(lap_tokens *tokens) {
    if (!tokens) return;
    free(tokens->ids);
    *tokens = (lap_tokens){0};
}
