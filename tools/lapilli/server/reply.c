#include "server/reply.h"

#include <stdatomic.h>
#include <stdlib.h>

// Clients are not told the file's path, and standard error is told once.
lap_status lap_refuse_if_changed(const lap_model *model, lap_refusal *refusal) {
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    lap_error error;
    if (lap_model_check_files(model, &error) == LAP_OK) return LAP_OK;
    if (!atomic_flag_test_and_set(&reported)) fprintf(stderr, "lapilli: %s\n", error.message);
    *refusal = (lap_refusal){.code = "model_changed"};
    return LAP_REFUSE(refusal, LAP_HTTP_UNAVAILABLE,
                      "the model's file changed while it was in use; start the server again");
}

int lap_refusal_status(const lap_refusal *refusal) {
    if (refusal->http) return refusal->http;
    switch (refusal->error.status) {
    case LAP_ERROR_ARGUMENT:
    case LAP_ERROR_CONTEXT_FULL: return LAP_HTTP_BAD_REQUEST;
    default: return LAP_HTTP_FAILED;
    }
}

void lap_print_refusal(lap_printer *json, const lap_refusal *refusal) {
    bool ours = lap_refusal_status(refusal) >= LAP_HTTP_FAILED;
    bool too_long = refusal->error.status == LAP_ERROR_CONTEXT_FULL;
    lap_print_open(json, NULL, '{');
    lap_print_open(json, "error", '{');
    lap_print_text(json, "message", refusal->error.message);
    lap_print_text(json, "type", ours ? "server_error" : "invalid_request_error");
    lap_print_text(json, "param", refusal->param);
    lap_print_text(json, "code", too_long ? "context_length_exceeded" : refusal->code);
    lap_print_close(json, '}');
    lap_print_close(json, '}');
}

bool lap_reply_open(lap_reply *reply) {
    *reply = (lap_reply){0};
    reply->json.file = open_memstream(&reply->text, &reply->length);
    return reply->json.file != NULL;
}

void lap_reply_close(lap_reply *reply) {
    bool whole = !ferror(reply->json.file);
    if (fclose(reply->json.file) == 0 && whole) return;
    free(reply->text);
    reply->text = NULL;
}

void lap_print_key(lap_printer *json, const char *key, size_t length) {
    lap_print_bytes(json, NULL, key, length);
    fputs(": ", json->file);
    json->after_value = false;
}
