// Saved states.
#include "base/arith.h"
#include "shared.h"

LAP_NATIVE(void, contextSave, jlong context, jobject path, jobject messages, jint dropped,
           jobject variables) {
    lap_jni_call call = {.env = env};
    lap_save_options options = {.size = sizeof options, .dropped_messages = (size_t)dropped};
    options.messages = lap_jni_read_all(&call, messages, lap_jni_message_fields, sizeof(lap_message),
                                        &options.message_count);
    options.variables = lap_jni_read_text(&call, variables, NULL);
    const char *file = lap_jni_read_text(&call, path, NULL);
    (void)LAP_JNI_TRY(&call, lap_context_save, LAP_POINTER(context), file, &options);
    lap_jni_end(&call);
}

// Restores as many tokens as fit, and gives the conversation.
static jobject resume(lap_jni_call *call, lap_context *context, const lap_saved_state *state) {
#define LAP_STRUCT lap_saved_state_info
    static const lap_jni_field fields[] = {
        LAP_FIELD(INT, dropped, dropped_messages), LAP_FIELD(STRING, variables, variables), {0}};
#undef LAP_STRUCT
    const lap_saved_state_info *saved = lap_saved_state_describe(state);
    const size_t length = (size_t)lap_context_describe(context)->length;
    if (!LAP_JNI_TRY(call, lap_context_restore, context, state, LAP_MIN(saved->token_count, length)))
        return NULL;
    jobject messages = lap_jni_list_new(call);
    for (size_t i = 0; i < saved->message_count; i++)
        lap_jni_list_add(call, messages,
                         lap_jni_new(call, "Message", NULL, lap_jni_message_fields, &saved->messages[i]));
    return lap_jni_new(call, "SavedChat", messages, fields, saved);
}

LAP_NATIVE(jobject, contextLoad, jlong context, jlong model, jobject path) {
    lap_jni_call call = {.env = env};
    const char *file = lap_jni_read_text(&call, path, NULL);
    lap_saved_state *state = NULL;
    jobject chat = LAP_JNI_TRY(&call, lap_saved_state_open, LAP_POINTER(model), file, &state)
                       ? resume(&call, LAP_POINTER(context), state)
                       : NULL;
    lap_saved_state_close(state);
    lap_jni_end(&call);
    return chat;
}
