#include "text/tokenizer.h"

#include <stdlib.h>

#include "base/arith.h"

lap_tokenizer *lap_tokenizer_create(void) {
    lap_tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer) return NULL;
    tokenizer->info.bos = tokenizer->unknown = -1;
    tokenizer->info.stop_tokens = tokenizer->stops;
    for (size_t i = 0; i < LAP_COUNT(tokenizer->byte_tokens); i++) tokenizer->byte_tokens[i] = -1;
    return tokenizer;
}

void lap_tokenizer_close(lap_tokenizer *tokenizer) {
    if (!tokenizer) return;
    for (size_t i = 0; i < tokenizer->pattern_count; i++) lap_pattern_free(&tokenizer->patterns[i]);
    for (size_t i = 0; i < LAP_COUNT(tokenizer->added); i++) lap_map_free(&tokenizer->added[i]);
    lap_map_free(&tokenizer->ids);
    free(tokenizer->merges.items);
    free(tokenizer->tokens.items);
    free(tokenizer->texts.items);
    lap_arena_free(&tokenizer->arena);
    free(tokenizer);
}

const lap_tokenizer_info *lap_tokenizer_describe(const lap_tokenizer *tokenizer) {
    return &tokenizer->info;
}

int lap_byte_named(lap_text text) {
    static const char digits[16] = {'0', '1', '2', '3', '4', '5', '6', '7',
                                    '8', '9', 'A', 'B', 'C', 'D', 'E', 'F'};
    if (text.length != strlen("<0xAB>") || !lap_text_starts(text, "<0x") || text.data[5] != '>') return -1;
    const char *high = memchr(digits, text.data[3], sizeof digits);
    const char *low = memchr(digits, text.data[4], sizeof digits);
    return high && low ? (int)((high - digits) * 16 + (low - digits)) : -1;
}

lap_status lap_token_set(lap_tokenizer *tokenizer, size_t id, lap_text text, lap_token_kind kind,
                         lap_error *error) {
    if (id >= LAP_MAX_TOKENS)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "token id %zu is past the limit of %d tokens", id,
                        LAP_MAX_TOKENS);
    if (text.length > LAP_MAX_TOKEN_BYTES)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "token %zu is longer than the limit of %d bytes", id,
                        LAP_MAX_TOKEN_BYTES);
    if (kind == LAP_TOKEN_BYTE) {
        int byte = lap_byte_named(text);
        if (byte < 0)
            return LAP_FAIL(error, LAP_ERROR_FORMAT, "byte token %zu is not spelled like <0x0A>", id);
        tokenizer->byte_tokens[byte] = (int32_t)id;
    }
    while (tokenizer->tokens.count <= id)
        if (!LAP_PUSH(&tokenizer->tokens, (lap_token){.last_merge = -1})) return LAP_NO_MEMORY(error);

    size_t offset = tokenizer->texts.count;
    bool mergeable = text.length && kind == LAP_TOKEN_NORMAL;
    if (offset > INT32_MAX || !lap_bytes_append(&tokenizer->texts, text.data, text.length) ||
        (mergeable && !lap_map_put(&tokenizer->ids, text.data, text.length, (int32_t)id)))
        return LAP_NO_MEMORY(error);
    lap_token *token = &tokenizer->tokens.items[id];
    *token = (lap_token){(uint32_t)offset, (uint16_t)text.length, kind, .score = token->score,
                         .last_merge = token->last_merge};
    return LAP_OK;
}

// A spelling takes up to two bytes for each that it stands for.
typedef char spelling_buffer[2 * LAP_MAX_TOKEN_BYTES];

// The bytes that a spelling stands for. One outside the byte alphabet stands for itself.
static lap_text unspell(const lap_tokenizer *tokenizer, lap_text spelling, spelling_buffer buffer) {
    lap_text bytes = {buffer, 0};
    bool spelled = tokenizer->byte_level && spelling.length <= sizeof(spelling_buffer) &&
                   lap_unspell_bytes(spelling, buffer, &bytes.length);
    return spelled ? bytes : spelling;
}

lap_status lap_token_define(lap_tokenizer *tokenizer, size_t id, lap_text spelling, lap_token_kind kind,
                            lap_error *error) {
    spelling_buffer buffer;
    lap_text text = kind == LAP_TOKEN_NORMAL ? unspell(tokenizer, spelling, buffer) : spelling;
    return lap_token_set(tokenizer, id, text, kind, error);
}

// The token that two spellings make together, or -1; and the length of its left part.
static int32_t join(const lap_tokenizer *tokenizer, lap_text left, lap_text right, uint32_t *cut) {
    spelling_buffer left_bytes, right_bytes;
    left = unspell(tokenizer, left, left_bytes);
    right = unspell(tokenizer, right, right_bytes);
    char whole[LAP_MAX_TOKEN_BYTES];
    if (!left.length || !right.length || left.length + right.length > sizeof whole) return -1;
    memcpy(whole, left.data, left.length);
    memcpy(whole + left.length, right.data, right.length);
    *cut = (uint32_t)left.length;
    return lap_map_get(&tokenizer->ids, whole, left.length + right.length);
}

lap_status lap_merge_add(lap_tokenizer *tokenizer, lap_text left, lap_text right, lap_error *error) {
    if (tokenizer->merges.count == LAP_MAX_MERGES)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "there are more merges than the limit of %d",
                        LAP_MAX_MERGES);
    uint32_t cut;
    const int32_t id = join(tokenizer, left, right, &cut);
    if (id < 0)
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "the merge of \"%.*s\" and \"%.*s\" makes a token that is not in the vocabulary",
                        LAP_QUOTE(left), LAP_QUOTE(right));
    if (!LAP_RESERVE(&tokenizer->merges, 1)) return LAP_NO_MEMORY(error);
    lap_merge *merges = tokenizer->merges.items;
    int32_t *last = &tokenizer->tokens.items[id].last_merge, *link = last;
    while (*link >= 0 && merges[*link].cut != cut) link = &merges[*link].earlier;
    if (*link >= 0) {
        merges[*link].cut = 0;
        *link = merges[*link].earlier;
    }
    merges[tokenizer->merges.count] = (lap_merge){id, *last, cut};
    *last = (int32_t)tokenizer->merges.count++;
    return LAP_OK;
}

lap_status lap_merge_add_joined(lap_tokenizer *tokenizer, lap_text pair, lap_error *error) {
    const char *space = pair.length ? memchr(pair.data, ' ', pair.length) : NULL;
    if (!space)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "the merge \"%.*s\" is not two tokens and a space",
                        LAP_QUOTE(pair));
    size_t at = (size_t)(space - pair.data);
    return lap_merge_add(tokenizer, lap_text_slice(pair, 0, at), lap_text_slice(pair, at + 1, pair.length),
                         error);
}

lap_status lap_pattern_add(lap_tokenizer *tokenizer, lap_text source, lap_error *error) {
    if (tokenizer->pattern_count == LAP_MAX_PATTERNS)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "the pre-tokenizer has more than %d steps",
                        LAP_MAX_PATTERNS);
    LAP_TRY(lap_pattern_compile(&tokenizer->arena, source, &tokenizer->patterns[tokenizer->pattern_count],
                                error));
    tokenizer->pattern_count++;
    return LAP_OK;
}

int32_t lap_token_named(const lap_tokenizer *tokenizer, lap_text text) {
    for (size_t id = tokenizer->tokens.count; text.length && id-- > 0;)
        if (lap_text_equals(lap_token_text(tokenizer, id), text)) return (int32_t)id;
    return -1;
}

size_t lap_tokens_needed(const lap_tokenizer *tokenizer) {
    size_t count = tokenizer->tokens.count;
    for (; count; count--) {
        const lap_token *last = &tokenizer->tokens.items[count - 1];
        if (last->kind == LAP_TOKEN_NORMAL || last->kind == LAP_TOKEN_BYTE || last->last_merge >= 0) break;
    }
    return count;
}

// The count, if there is no such role.
static size_t role_index(const lap_tokenizer *tokenizer, const char *name) {
    size_t index = 0;
    while (index < tokenizer->role_count && strcmp(tokenizer->roles[index].name, name) != 0) index++;
    return index;
}

lap_status lap_role_set(lap_tokenizer *tokenizer, const char *name, lap_text text, lap_error *error) {
    const size_t index = role_index(tokenizer, name);
    if (index == LAP_MAX_ROLES || lap_utf8_check(text) < text.length) return LAP_OK;
    const lap_token_role role = {lap_arena_string(&tokenizer->arena, name),
                                 text.length ? lap_arena_text(&tokenizer->arena, text.data, text.length)
                                             : NULL};
    if (!role.name || (text.length && !role.text)) return LAP_NO_MEMORY(error);
    tokenizer->roles[index] = role;
    tokenizer->role_count += index == tokenizer->role_count;
    return LAP_OK;
}

lap_status lap_role_offer(lap_tokenizer *tokenizer, const char *name, int32_t id, lap_error *error) {
    if ((size_t)id >= tokenizer->tokens.count || role_index(tokenizer, name) < tokenizer->role_count)
        return LAP_OK;
    return lap_role_set(tokenizer, name, lap_token_text(tokenizer, (size_t)id), error);
}

int32_t lap_role_id(const lap_tokenizer *tokenizer, const char *name) {
    const size_t index = role_index(tokenizer, name);
    const char *text = index < tokenizer->role_count ? tokenizer->roles[index].text : NULL;
    return text ? lap_token_named(tokenizer, lap_text_of(text)) : -1;
}
