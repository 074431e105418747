#include "text/presets.h"

#include "base/arith.h"

#define PATTERN_WITH(digits)                                             \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define PATTERN_LLAMA3 PATTERN_WITH("\\p{N}{1,3}")
#define PATTERN_QWEN2 PATTERN_WITH("\\p{N}")

// DeepSeek's files hold their control characters and ideographs as such, and an export compares the spelling.
#define DEEPSEEK_LINE_END "[\r\n]"
#define DEEPSEEK_IDEOGRAPHS "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
// Its first models list their letters: those with a case, less these.
#define DEEPSEEK_LETTERS                                                                                 \
    ("\\s?(?:(?![\u0560-\u0588\u10c7-\u10ff\u1c80-\u1c8f\u2d00-\u2d2d\ua790-\uab68\U00010570-\U000105bc" \
     "\U00010d40-\U00010d8f\U00016e40-\U0001dfff])\\p{L&})+")
#define DEEPSEEK_PUNCTUATION "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"
#define DEEPSEEK3_WORDS                                                                               \
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+" \
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"

typedef struct preset {
    const char *names[6]; // the first is the one we write
    const char *patterns[LAP_MAX_PATTERNS];
    bool whole_words, adds_bos;
    lap_normal_form form;
} preset;

static const preset presets[] = {
    {{"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2", "midm-2.0"},
     {PATTERN_LLAMA3},
     .whole_words = true,
     .adds_bos = true},
    {{"smaug-bpe", "dbrx"}, .patterns = {PATTERN_LLAMA3}},
    {{"smollm", "starcoder", "refact", "minerva-7b"}, .patterns = {LAP_PATTERN_DIGIT, LAP_PATTERN_GPT2}},
    {{"gpt-2", "phi-2", "gigachat", "a.x-4.0", "mellum", "trillion"}, .patterns = {LAP_PATTERN_GPT2}},
    {{"qwen2", "deepseek-r1-qwen"}, {PATTERN_QWEN2}, .form = LAP_FORM_NFC},
    {{"gpt-4o", "llama4"}, .patterns = {LAP_PATTERN_GPT4O}},
    {{"tekken", "pixtral"}, {LAP_PATTERN_TEKKEN}, .whole_words = true, .adds_bos = true},
    {{"deepseek-llm"},
     .patterns = {DEEPSEEK_LINE_END, DEEPSEEK_LETTERS, DEEPSEEK_PUNCTUATION, "\\s+$", DEEPSEEK_IDEOGRAPHS,
                  "\\p{N}+"}},
    {{"deepseek-coder"},
     .patterns = {DEEPSEEK_LINE_END, "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_IDEOGRAPHS, LAP_PATTERN_DIGIT}},
    {{"deepseek-v3"},
     .patterns = {"\\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK3_WORDS}},
    {{"default"}, .patterns = {"[\\p{P}$+<=>^~|]+", LAP_PATTERN_GPT2, "\\p{N}+", "[0-9]{3}"}},
};

static const preset *preset_named(lap_text name) {
    for (const preset *p = presets; p < presets + LAP_COUNT(presets); p++)
        for (size_t i = 0; i < LAP_COUNT(p->names) && p->names[i]; i++)
            if (lap_text_is(name, p->names[i])) return p;
    return NULL;
}

static size_t pattern_count(const preset *p) {
    size_t count = 0;
    while (count < LAP_COUNT(p->patterns) && p->patterns[count]) count++;
    return count;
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
    static const char *const patterns[] = {LAP_PATTERN_GPT2, PATTERN_LLAMA3, PATTERN_QWEN2, LAP_PATTERN_GPT4O,
                                           LAP_PATTERN_TEKKEN};
    for (size_t i = 0; i < LAP_COUNT(patterns); i++)
        if (lap_text_is(source, patterns[i])) return true;
    return false;
}
