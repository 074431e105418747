// The GGUF metadata that describes a tokenizer.
#ifndef LAP_TEXT_GGUF_KEYS_H
#define LAP_TEXT_GGUF_KEYS_H

#define LAP_KEY_MODEL "tokenizer.ggml.model"
#define LAP_KEY_PRE "tokenizer.ggml.pre"
#define LAP_KEY_TOKENS "tokenizer.ggml.tokens"
#define LAP_KEY_KINDS "tokenizer.ggml.token_type"
#define LAP_KEY_SCORES "tokenizer.ggml.scores"
#define LAP_KEY_MERGES "tokenizer.ggml.merges"
#define LAP_KEY_BOS "tokenizer.ggml.bos_token_id"
#define LAP_KEY_EOS "tokenizer.ggml.eos_token_id"
#define LAP_KEY_EOT "tokenizer.ggml.eot_token_id"
#define LAP_KEY_EOM "tokenizer.ggml.eom_token_id"
#define LAP_KEY_FIM_PAD "tokenizer.ggml.fim_pad_token_id"
#define LAP_KEY_FIM_REPOSITORY "tokenizer.ggml.fim_rep_token_id"
#define LAP_KEY_FIM_SEPARATOR "tokenizer.ggml.fim_sep_token_id"
#define LAP_KEY_STOPS "tokenizer.ggml.eos_token_ids"
#define LAP_KEY_UNKNOWN "tokenizer.ggml.unknown_token_id"
#define LAP_KEY_PADDING "tokenizer.ggml.padding_token_id"
#define LAP_KEY_ADDS_BOS "tokenizer.ggml.add_bos_token"
#define LAP_KEY_ADDS_SPACE "tokenizer.ggml.add_space_prefix"
#define LAP_KEY_SQUEEZES "tokenizer.ggml.remove_extra_whitespaces"
#define LAP_KEY_CHARACTER_MAP "tokenizer.ggml.precompiled_charsmap"
#define LAP_KEY_CHAT_TEMPLATE "tokenizer.chat_template"

// What the standard keys cannot say, so that an exported tokenizer reads back exactly. Other programs pass
// over these.
#define LAP_KEY_OWN_EXTRA_SPACE "tokenizer.lapilli.extra_space"
#define LAP_KEY_OWN_FORM "tokenizer.lapilli.normal_form"
#define LAP_KEY_OWN_WHOLE_WORDS "tokenizer.lapilli.whole_words"
#define LAP_KEY_OWN_UNKNOWN "tokenizer.lapilli.unknown_token_id"
#define LAP_KEY_OWN_FUSES_UNKNOWN "tokenizer.lapilli.fuses_unknown"
#define LAP_KEY_OWN_MATCH "tokenizer.lapilli.token_match"
#define LAP_KEY_OWN_MERGES "tokenizer.lapilli.merges"
#define LAP_KEY_OWN_PATTERNS "tokenizer.lapilli.patterns"

#endif
