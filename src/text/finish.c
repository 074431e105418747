// The last step of reading any tokenizer: what can be derived only once all its tokens are known.
#include "base/hash.h"
#include "text/added.h"
#include "text/markers.h"
#include "text/normalize.h"

// Where spaces are marked only after added tokens have been picked out, a user-defined piece with such a mark
// can still come from merging.
static lap_status admit_spaced_pieces(lap_tokenizer *tokenizer, lap_error *error) {
    for (size_t id = 0; tokenizer->by_score && id < tokenizer->tokens.count; id++) {
        const lap_text text = lap_token_text(tokenizer, id);
        if (tokenizer->tokens.items[id].match & LAP_MATCH_VERBATIM && lap_text_has_space_mark(text) &&
            !lap_map_put(&tokenizer->ids, text.data, text.length, (int32_t)id))
            return LAP_NO_MEMORY(error);
    }
    return LAP_OK;
}

static lap_status index_token(lap_tokenizer *tokenizer, int32_t id, lap_normalizer *normalizer,
                              lap_error *error) {
    const lap_token *token = &tokenizer->tokens.items[id];
    lap_text text = lap_token_text(tokenizer, (size_t)id);
    // Matching part of a character would leave broken text on either side.
    if (!lap_kind_is_added(token->kind) || lap_utf8_check(text) < text.length) return LAP_OK;
    LAP_TRY(lap_added_insert(&tokenizer->added[false], text, id, error));
    if (!(token->match & LAP_MATCH_NORMALIZED)) return LAP_OK;
    if (!(token->match & LAP_MATCH_VERBATIM)) LAP_TRY(lap_normalize(tokenizer, normalizer, &text, error));
    return lap_added_insert(&tokenizer->added[true], text, id, error);
}

static lap_status index_added_tokens(lap_tokenizer *tokenizer, lap_error *error) {
    lap_normalizer normalizer = {0};
    lap_status status = LAP_OK;
    for (int32_t id = 0; status == LAP_OK && (size_t)id < tokenizer->tokens.count; id++)
        status = index_token(tokenizer, id, &normalizer, error);
    lap_normalizer_free(&normalizer);
    return status;
}

lap_status lap_tokenizer_finish(lap_tokenizer *tokenizer, lap_error *error) {
    if (!tokenizer->ids.entries.count) return LAP_FAIL(error, LAP_ERROR_FORMAT, "the vocabulary is empty");
    lap_tokenizer_info *info = &tokenizer->info;
    info->vocabulary = (int32_t)tokenizer->tokens.count;
    info->adds_bos = info->adds_bos && info->bos >= 0;
    if (!info->stop_token_count) lap_stop_add_known(tokenizer, NULL);
    // Gemma's and Phi-3's files name only the token that ends a text, and not the one that ends a turn.
    if (info->chat_template) lap_stop_add_known(tokenizer, info->chat_template);
    tokenizer->hash = lap_hash(LAP_HASH_START, tokenizer->texts.items, tokenizer->texts.count);
    LAP_TRY(lap_role_offer(tokenizer, "bos_token", info->bos, error));
    LAP_TRY(lap_role_offer(tokenizer, "eos_token", info->stop_token_count ? tokenizer->stops[0] : -1, error));
    LAP_TRY(lap_role_offer(tokenizer, "unk_token", tokenizer->unknown, error));
    LAP_TRY(admit_spaced_pieces(tokenizer, error));
    return index_added_tokens(tokenizer, error);
}
