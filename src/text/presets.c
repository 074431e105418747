#include "text/presets.h"

#include "base/arith.h"

#define PATTERN_WITH(digits)                                             \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define PATTERN_LLAMA3 PATTERN_WITH("\\p{N}{1,3}")
#define PATTERN_QWEN2 PATTERN_WITH("\\p{N}")

// These also cut a word where its case changes.
#define CAPITALS "[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define SMALL "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WITH(ending, digits)                                             \
    CAPITALS "*" SMALL "+" ending "|" CAPITALS "+" SMALL "*" ending "|" digits \
             "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define PATTERN_GPT4O CASED_WITH("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "\\p{N}{1,3}")
#define PATTERN_TEKKEN CASED_WITH("", "\\p{N}")

typedef struct preset {
    const char *names[5]; // the first is the one we write
    const char *patterns[2];
    bool whole_words, adds_bos;
    lap_normal_form form;
} preset;

static const preset presets[] = {
    {{"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2"},
     {PATTERN_LLAMA3},
     .whole_words = true,
     .adds_bos = true},
    {{"smaug-bpe", "dbrx"}, .patterns = {PATTERN_LLAMA3}},
    {{"smollm", "starcoder", "refact"}, .patterns = {LAP_PATTERN_DIGIT, LAP_PATTERN_GPT2}},
    {{"gpt-2", "phi-2"}, .patterns = {LAP_PATTERN_GPT2}},
    {{"qwen2", "deepseek-r1-qwen"}, {PATTERN_QWEN2}, .form = LAP_FORM_NFC},
    {{"gpt-4o", "llama4"}, .patterns = {PATTERN_GPT4O}},
    {{"tekken", "pixtral"}, {PATTERN_TEKKEN}, .whole_words = true, .adds_bos = true},
};

static const preset *preset_named(lap_text name) {
    for (const preset *p = presets; p < presets + LAP_COUNT(presets); p++)
        for (size_t i = 0; i < LAP_COUNT(p->names) && p->names[i]; i++)
            if (lap_text_is(name, p->names[i])) return p;
    return NULL;
}

static size_t pattern_count(const preset *p) {
    return p->patterns[1] ? 2 : 1;
}

lap_status lap_preset_apply(lap_tokenizer *tokenizer, lap_text name, lap_error *error) {
    const preset *p = preset_named(name);
    if (!p)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the pre-tokenizer \"%.*s\" is not supported; give the model's tokenizer.json with "
                        "--tokenizer",
                        LAP_QUOTE(name));
    for (size_t i = 0; i < pattern_count(p); i++)
        LAP_TRY(lap_pattern_add(tokenizer, lap_text_of(p->patterns[i]), error));
    tokenizer->whole_words = p->whole_words;
    tokenizer->info.adds_bos = p->adds_bos;
    tokenizer->form = p->form;
    return LAP_OK;
}

const char *lap_preset_name(const lap_tokenizer *tokenizer) {
    const char *name = NULL;
    for (const preset *p = presets; p < presets + LAP_COUNT(presets); p++) {
        bool same = tokenizer->pattern_count == pattern_count(p);
        for (size_t i = 0; same && i < tokenizer->pattern_count; i++)
            same = !strcmp(tokenizer->patterns[i].source, p->patterns[i]);
        if (same && (!name || p->whole_words == tokenizer->whole_words)) name = p->names[0];
    }
    return name;
}

bool lap_pattern_takes_all(lap_text source) {
    for (const preset *p = presets; p < presets + LAP_COUNT(presets); p++)
        if (lap_text_is(source, p->patterns[pattern_count(p) - 1])) return true;
    return false;
}
