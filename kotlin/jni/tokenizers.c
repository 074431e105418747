// Tokenizers and chat templates.
#include <stdlib.h>

#include "base/error.h"
#include "base/list.h"
#include "shared.h"

LAP_NATIVE(jlong, tokenizerOpen, jobject path, jobject assets) {
    lap_jni_call call = {.env = env};
    const lap_jni_source source = lap_jni_read_source(&call, path, assets);
    lap_tokenizer *tokenizer = NULL;
    (void)(source.path
               ? LAP_JNI_TRY(&call, lap_tokenizer_open, source.path, &tokenizer)
               : LAP_JNI_TRY(&call, lap_tokenizer_open_assets, source.assets, source.count, &tokenizer));
    lap_jni_end(&call);
    return LAP_HANDLE(tokenizer);
}

LAP_NATIVE(void, tokenizerClose, jlong tokenizer) {
    lap_tokenizer_close(LAP_POINTER(tokenizer));
}

LAP_NATIVE(jint, tokenizerVocabulary, jlong tokenizer) {
    return lap_tokenizer_describe(LAP_POINTER(tokenizer))->vocabulary;
}

LAP_NATIVE(jintArray, encode, jlong tokenizer, jobject text, jboolean bos, jboolean literal) {
    lap_jni_call call = {.env = env};
    lap_span span = {.literal = literal};
    lap_tokens tokens = {0};
    span.text = lap_jni_read_text(&call, text, &span.length);
    (void)LAP_JNI_TRY(&call, lap_encode, LAP_POINTER(tokenizer), &span, 1, bos ? 0 : LAP_ENCODE_NO_BOS,
                      &tokens);
    jintArray ids = lap_jni_new_ids(&call, tokens.ids, tokens.count);
    lap_tokens_free(&tokens);
    lap_jni_end(&call);
    return ids;
}

static lap_status decode(const lap_tokenizer *tokenizer, const int32_t *ids, size_t count, lap_bytes *text,
                         lap_error *error) {
    lap_decoder *decoder;
    LAP_TRY(lap_decoder_create(tokenizer, false, &decoder, error));
    bool ok = true;
    for (size_t i = 0, length; ok && i <= count; i++) {
        const char *piece =
            i < count ? lap_decoder_push(decoder, ids[i], &length) : lap_decoder_finish(decoder, &length);
        ok = lap_bytes_append(text, piece, length);
    }
    lap_decoder_free(decoder);
    return ok ? LAP_OK : LAP_NO_MEMORY(error);
}

LAP_NATIVE(jobject, decode, jlong tokenizer, jintArray tokens) {
    lap_jni_call call = {.env = env};
    size_t count;
    const int32_t *ids = lap_jni_read_ids(&call, tokens, &count);
    lap_bytes text = {0};
    (void)LAP_JNI_TRY(&call, decode, LAP_POINTER(tokenizer), ids, count, &text);
    jobject string = lap_jni_new_text(&call, text.count ? text.items : "", text.count);
    free(text.items);
    lap_jni_end(&call);
    return string;
}

#define LAP_STRUCT lap_message
const lap_jni_field lap_jni_message_fields[] = {
    LAP_FIELD(STRING, role, role), LAP_FIELD(TEXT, content, content), {0}};
#undef LAP_STRUCT

LAP_NATIVE(jobject, prompt, jlong tokenizer, jobject source, jobject list, jobject variables,
           jint max_tokens) {
#define LAP_STRUCT lap_prompt
    static const lap_jni_field prompt_fields[] = {
        LAP_FIELD(TEXT, text, text), LAP_FIELD(INT, droppedMessages, dropped), {0}};
#undef LAP_STRUCT
    lap_jni_call call = {.env = env};
    size_t count;
    const lap_message *messages =
        lap_jni_read_all(&call, list, lap_jni_message_fields, sizeof *messages, &count);
    const char *jinja = lap_jni_read_text(&call, source, NULL);
    const lap_prompt_options options = {sizeof options, max_tokens,
                                        .variables = lap_jni_read_text(&call, variables, NULL)};
    lap_template *chat_template = NULL;
    lap_prompt *prompt = NULL;
    jobject result = NULL;
    if (LAP_JNI_TRY(&call, lap_template_create, LAP_POINTER(tokenizer), jinja, &chat_template) &&
        LAP_JNI_TRY(&call, lap_prompt_create, chat_template, messages, count, &options, &prompt))
        result = lap_jni_new(&call, "Prompt", lap_jni_new_ids(&call, prompt->tokens, prompt->count),
                             prompt_fields, prompt);
    lap_prompt_free(prompt);
    lap_template_free(chat_template);
    lap_jni_end(&call);
    return result;
}
