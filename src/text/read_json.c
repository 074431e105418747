// Reads the tokenizer.json of Hugging Face's tokenizers library.
#include "text/presets.h"
#include "text/read.h"

typedef struct reader {
    lap_tokenizer *tokenizer;
    lap_error *error;
    bool marks_spaces;
} reader;

// A stage of the pipeline, which is one step or a "Sequence" of them.
typedef struct stage {
    const char *key, *sequence_key;
    lap_status (*read_step)(reader *r, const lap_json *step);
} stage;

static lap_text text_at(const lap_json *object, const char *key) {
    return lap_json_text(lap_json_get(object, key));
}

static bool is_type(const lap_json *step, const char *type) {
    return lap_text_is(text_at(step, "type"), type);
}

static lap_status refuse(const reader *r, const char *what, const lap_json *step, const char *detail) {
    if (!text_at(step, "type").length)
        return LAP_FAIL(r->error, LAP_ERROR_UNSUPPORTED, "a %s without a \"type\" is not supported%s", what,
                        detail);
    return LAP_FAIL(r->error, LAP_ERROR_UNSUPPORTED, "the %s \"%.*s\" is not supported%s", what,
                    LAP_QUOTE(text_at(step, "type")), detail);
}

static bool replaces(const lap_json *step, const char *from, const char *to) {
    return lap_text_is(text_at(lap_json_get(step, "pattern"), "String"), from) &&
           lap_text_is(text_at(step, "content"), to);
}

static lap_status read_normalizer(reader *r, const lap_json *step) {
    lap_tokenizer *tokenizer = r->tokenizer;
    if (is_type(step, "NFC") || is_type(step, "NFKC")) {
        if (tokenizer->form != LAP_FORM_NFKC)
            tokenizer->form = is_type(step, "NFC") ? LAP_FORM_NFC : LAP_FORM_NFKC;
        // NFKC makes spaces, which would be left unmarked.
        if (r->marks_spaces) return refuse(r, "normalizer", step, " after \"Replace\"");
    } else if (is_type(step, "Prepend")) {
        if (!lap_text_is(text_at(step, "prepend"), LAP_SPACE_MARK) || tokenizer->extra_space)
            return refuse(r, "normalizer", step, " except to add one " LAP_SPACE_MARK);
        tokenizer->extra_space = LAP_SPACE_BEFORE;
    } else if (is_type(step, "Replace")) {
        if (!replaces(step, " ", LAP_SPACE_MARK))
            return refuse(r, "normalizer", step, " except to write a space as " LAP_SPACE_MARK);
        r->marks_spaces = true;
    } else {
        return refuse(r, "normalizer", step, "");
    }
    return LAP_OK;
}

static lap_status read_byte_level(reader *r, const lap_json *step) {
    lap_tokenizer *tokenizer = r->tokenizer;
    if (r->marks_spaces || tokenizer->extra_space)
        return refuse(r, "pre-tokenizer", step, " with spaces written as " LAP_SPACE_MARK);
    if (lap_json_flag(step, "add_prefix_space", true)) {
        if (tokenizer->pattern_count)
            return refuse(r, "pre-tokenizer", step, " with add_prefix_space after another step");
        tokenizer->extra_space = LAP_SPACE_IF_MISSING;
    }
    tokenizer->byte_level = true;
    if (!lap_json_flag(step, "use_regex", true)) return LAP_OK;
    return lap_pattern_add(tokenizer, lap_text_of(LAP_PATTERN_GPT2), r->error);
}

static lap_status read_metaspace(reader *r, const lap_json *step) {
    lap_tokenizer *tokenizer = r->tokenizer;
    if (!lap_text_is(text_at(step, "replacement"), LAP_SPACE_MARK))
        return refuse(r, "pre-tokenizer", step, " with a replacement other than " LAP_SPACE_MARK);
    if (tokenizer->pattern_count) return refuse(r, "pre-tokenizer", step, " after another step");
    const lap_text scheme = text_at(step, "prepend_scheme");
    if (!tokenizer->extra_space && !lap_text_is(scheme, "never") &&
        lap_json_flag(step, "add_prefix_space", true))
        tokenizer->extra_space = lap_text_is(scheme, "first") ? LAP_SPACE_IF_FIRST : LAP_SPACE_IF_MISSING;
    r->marks_spaces = true;
    if (!lap_json_flag(step, "split", true)) return LAP_OK;
    return lap_pattern_add(tokenizer, lap_text_of(LAP_SPACE_MARK "[^" LAP_SPACE_MARK "]*"), r->error);
}

static lap_status read_split(reader *r, const lap_json *step) {
    const lap_json *kinds = lap_json_get(step, "pattern");
    const lap_text pattern = text_at(kinds, "Regex"), behavior = text_at(step, "behavior");
    const bool inverted = lap_json_flag(step, "invert", false);
    // Gemma cuts at spaces when none are left, and Phi-4 keeps only the matches when there is nothing else.
    if (r->marks_spaces && !inverted && lap_text_is(text_at(kinds, "String"), " ")) return LAP_OK;
    const bool keeps_all = inverted && lap_text_is(behavior, "Removed") && lap_pattern_takes_all(pattern);
    if (!pattern.length || !(lap_text_is(behavior, "Isolated") || keeps_all))
        return refuse(r, "pre-tokenizer", step, " except with a \"Regex\" and the behavior \"Isolated\"");
    return lap_pattern_add(r->tokenizer, pattern, r->error);
}

static lap_status read_digits(reader *r, const lap_json *step) {
    const char *pattern =
        lap_json_flag(step, "individual_digits", false) ? LAP_PATTERN_DIGIT : LAP_PATTERN_DIGIT "+";
    return lap_pattern_add(r->tokenizer, lap_text_of(pattern), r->error);
}

static lap_status read_pre_tokenizer(reader *r, const lap_json *step) {
    if (r->tokenizer->byte_level) return refuse(r, "pre-tokenizer", step, " after \"ByteLevel\"");
    if (is_type(step, "ByteLevel")) return read_byte_level(r, step);
    if (is_type(step, "Metaspace")) return read_metaspace(r, step);
    if (is_type(step, "Split")) return read_split(r, step);
    if (is_type(step, "Digits")) return read_digits(r, step);
    return refuse(r, "pre-tokenizer", step, "");
}

// Decoding undoes what the other stages did, so this only checks that the file asks for nothing more.
static lap_status read_decoder(reader *r, const lap_json *step) {
    bool known = is_type(step, "ByteLevel") || is_type(step, "Metaspace") || is_type(step, "ByteFallback") ||
                 is_type(step, "Fuse") || (is_type(step, "Replace") && replaces(step, LAP_SPACE_MARK, " ")) ||
                 (is_type(step, "Strip") && lap_text_is(text_at(step, "content"), " "));
    return known ? LAP_OK : refuse(r, "decoder", step, "");
}

// The BOS is the special token that the template puts first. An EOS after the text is of no use in a prompt.
static lap_status read_post_processor(reader *r, const lap_json *step) {
    if (is_type(step, "ByteLevel")) return LAP_OK;
    if (!is_type(step, "TemplateProcessing")) return refuse(r, "post-processor", step, "");
    const lap_json *items = lap_json_get(step, "single");
    const lap_json *first = lap_json_get(lap_json_at(items, 0), "SpecialToken");
    if (!first) return LAP_OK;
    const lap_json *token = lap_json_get(lap_json_get(step, "special_tokens"), text_at(first, "id").data);
    const lap_json *ids = lap_json_get(token, "ids");
    lap_tokenizer_info *info = &r->tokenizer->info;
    if (info->adds_bos || lap_json_at(ids, 1) || lap_json_get(lap_json_at(items, 1), "SpecialToken"))
        return refuse(r, "post-processor", step, " with several tokens before the text");
    int64_t id;
    if (!lap_json_integer(lap_json_at(ids, 0), 0, (int64_t)r->tokenizer->tokens.count - 1, &id))
        return LAP_FAIL(r->error, LAP_ERROR_FORMAT,
                        "the post-processor's token \"%.*s\" is not in the vocabulary",
                        LAP_QUOTE(text_at(first, "id")));
    info->bos = (int32_t)id;
    info->adds_bos = true;
    return LAP_OK;
}

static lap_status read_steps(reader *r, const stage *s, const lap_json *step) {
    if (!is_type(step, "Sequence")) return s->read_step(r, step);
    const lap_json *steps = lap_json_get(step, s->sequence_key);
    if (!lap_json_is(steps, LAP_JSON_ARRAY))
        return LAP_FAIL(r->error, LAP_ERROR_FORMAT, "the %s has no list \"%s\"", s->key, s->sequence_key);
    for (size_t i = 0; i < steps->count; i++) LAP_TRY(read_steps(r, s, &steps->items[i]));
    return LAP_OK;
}

static lap_status read_stage(reader *r, const lap_json *root, stage s) {
    const lap_json *step = lap_json_get(root, s.key);
    return step ? read_steps(r, &s, step) : LAP_OK;
}

static lap_status read_id(const reader *r, const lap_json *value, lap_text token, size_t *id) {
    int64_t number;
    if (!lap_json_integer(value, 0, INT32_MAX, &number))
        return LAP_FAIL(r->error, LAP_ERROR_FORMAT, "the token \"%.*s\" has no valid id", LAP_QUOTE(token));
    *id = (size_t)number;
    return LAP_OK;
}

static lap_status read_vocabulary(const reader *r, const lap_json *vocabulary, bool byte_fallback) {
    lap_tokenizer *tokenizer = r->tokenizer;
    for (size_t i = 0, id; i < vocabulary->count; i++) {
        const lap_text text = lap_json_text(&vocabulary->members[i].key);
        LAP_TRY(read_id(r, &vocabulary->members[i].value, text, &id));
        LAP_TRY(lap_token_define(tokenizer, id, text, LAP_TOKEN_NORMAL, r->error));
        if (byte_fallback && !tokenizer->byte_level && lap_byte_named(text) >= 0)
            LAP_TRY(lap_token_set(tokenizer, id, text, LAP_TOKEN_BYTE, r->error));
    }
    return LAP_OK;
}

static lap_status read_merges(const reader *r, const lap_json *merges) {
    for (const lap_json *merge = merges->items; merge < merges->items + merges->count; merge++) {
        if (lap_json_count(merge, LAP_JSON_ARRAY) == 2)
            LAP_TRY(lap_merge_add(r->tokenizer, lap_json_text(&merge->items[0]),
                                  lap_json_text(&merge->items[1]), r->error));
        else
            LAP_TRY(lap_merge_add_joined(r->tokenizer, lap_json_text(merge), r->error));
    }
    return LAP_OK;
}

static lap_status check_model(const reader *r, const lap_json *model) {
    if (!lap_json_is(model, LAP_JSON_OBJECT))
        return LAP_FAIL(r->error, LAP_ERROR_FORMAT,
                        "this JSON has no \"model\", so it is not a tokenizer.json");
    // The oldest files give no type.
    if (lap_json_get(model, "type") && !is_type(model, "BPE"))
        return refuse(r, "tokenizer model", model, "; only BPE is");
    if (!lap_json_is(lap_json_get(model, "vocab"), LAP_JSON_OBJECT) ||
        !lap_json_is(lap_json_get(model, "merges"), LAP_JSON_ARRAY))
        return LAP_FAIL(r->error, LAP_ERROR_FORMAT, "the model lacks the \"vocab\" and \"merges\" of BPE");
    if (text_at(model, "continuing_subword_prefix").length || text_at(model, "end_of_word_suffix").length)
        return refuse(r, "tokenizer model", model, " with continuing_subword_prefix or end_of_word_suffix");
    return LAP_OK;
}

static lap_status read_model(const reader *r, const lap_json *model, const lap_json *added) {
    lap_tokenizer *tokenizer = r->tokenizer;
    if (!tokenizer->byte_level && !r->marks_spaces)
        return refuse(r, "tokenizer model", model,
                      " unless it is byte-level or writes a space as " LAP_SPACE_MARK);
    LAP_TRY(read_vocabulary(r, lap_json_get(model, "vocab"), lap_json_flag(model, "byte_fallback", false)));
    LAP_TRY(read_merges(r, lap_json_get(model, "merges")));
    for (size_t i = 0, id; i < lap_json_count(added, LAP_JSON_ARRAY); i++) {
        const lap_json *token = &added->items[i];
        LAP_TRY(read_id(r, lap_json_get(token, "id"), text_at(token, "content"), &id));
        LAP_TRY(lap_read_added_token(tokenizer, id, token, r->error));
    }
    tokenizer->unknown = lap_token_named(tokenizer, text_at(model, "unk_token"));
    tokenizer->fuses_unknown = lap_json_flag(model, "fuse_unk", false);
    tokenizer->whole_words = lap_json_flag(model, "ignore_merges", false);
    return LAP_OK;
}

static lap_status read_root(reader *r, const lap_json *root) {
    const lap_json *model = lap_json_get(root, "model");
    LAP_TRY(check_model(r, model));
    LAP_TRY(read_stage(r, root, (stage){"normalizer", "normalizers", read_normalizer}));
    LAP_TRY(read_stage(r, root, (stage){"pre_tokenizer", "pretokenizers", read_pre_tokenizer}));
    LAP_TRY(read_stage(r, root, (stage){"decoder", "decoders", read_decoder}));
    LAP_TRY(read_model(r, model, lap_json_get(root, "added_tokens")));
    return read_stage(r, root, (stage){"post_processor", "processors", read_post_processor});
}

lap_status lap_read_tokenizer_json(lap_tokenizer *tokenizer, const uint8_t *data, size_t size,
                                   lap_error *error) {
    lap_arena arena = {0};
    const lap_json *root;
    lap_status status = lap_json_parse(&arena, data, size, &root, error);
    if (status == LAP_OK) status = read_root(&(reader){.tokenizer = tokenizer, .error = error}, root);
    lap_arena_free(&arena);
    return status;
}
