// Text to ids: pick out added tokens, normalize, pick out normalized ones, cut into words, merge each word.
#include <stdlib.h>

#include "text/added.h"
#include "text/bpe.h"
#include "text/normalize.h"

typedef struct encoder {
    const lap_tokenizer *tokenizer;
    lap_error *error;
    lap_bytes text;
    bool *literal;    // for each byte of the text; NULL if no span is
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
    const lap_added_search search = {e->tokenizer, text, normalized, e->literal};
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

static bool join_spans(encoder *e, const lap_span *spans, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!lap_bytes_append(&e->text, spans[i].text, spans[i].length)) return false;
    for (size_t i = 0, at = 0; i < count; at += spans[i++].length) {
        if (!spans[i].literal || !spans[i].length) continue;
        if (!e->literal) e->literal = calloc(e->text.count, sizeof *e->literal);
        if (!e->literal) return false;
        memset(e->literal + at, true, spans[i].length);
    }
    return true;
}

static lap_status encode(encoder *e, const lap_span *spans, size_t span_count, bool adds_bos) {
    const int32_t bos = e->tokenizer->info.bos;
    if (!join_spans(e, spans, span_count) || (adds_bos && !LAP_PUSH(&e->ids, bos)))
        return LAP_NO_MEMORY(e->error);
    const lap_text text = lap_text_in(&e->text);
    const size_t valid = lap_utf8_check(text);
    if (valid < text.length)
        return LAP_FAIL(e->error, LAP_ERROR_ARGUMENT,
                        "the text is not valid UTF-8 (byte 0x%02X at offset %zu); convert it to UTF-8",
                        (uint8_t)text.data[valid], valid);
    LAP_TRY(encode_text(e, text, false, true));
    if (adds_bos && e->ids.count > 1 && e->ids.items[1] == bos)
        memmove(e->ids.items, e->ids.items + 1, --e->ids.count * sizeof *e->ids.items);
    return LAP_OK;
}

lap_status lap_encode(const lap_tokenizer *tokenizer, const lap_span *spans, size_t span_count,
                      unsigned flags, lap_tokens *tokens, lap_error *error) {
    encoder e = {.tokenizer = tokenizer, .error = error};
    e.drops_space =
        flags & LAP_ENCODE_SPACES_GIVEN && tokenizer->by_score && tokenizer->extra_space == LAP_SPACE_BEFORE;
    lap_status status =
        encode(&e, spans, span_count, tokenizer->info.adds_bos && !(flags & LAP_ENCODE_NO_BOS));
    *tokens = (lap_tokens){e.ids.items, e.ids.count};
    if (status != LAP_OK) lap_tokens_free(tokens);
    free(e.text.items);
    free(e.literal);
    lap_normalizer_free(&e.normalizer);
    lap_searcher_free(&e.searcher);
    lap_merger_free(&e.merger);
    return status;
}

void lap_tokens_free(lap_tokens *tokens) {
    if (!tokens) return;
    free(tokens->ids);
    *tokens = (lap_tokens){0};
}
