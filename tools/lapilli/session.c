#include "session.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "hub/hub.h"

#define MAX_TEXT_BYTES (256 * LAP_MIB)

static lap_status read_stream(FILE *stream, const char *name, lap_bytes *text, lap_error *error) {
    char chunk[BUFSIZ];
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, stream)) > 0;) {
        if (text->count + size > MAX_TEXT_BYTES)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s holds more than %s of text; use a part of it",
                            name, lap_size(MAX_TEXT_BYTES).text);
        if (!lap_bytes_append(text, chunk, size)) return LAP_NO_MEMORY(error);
    }
    if (ferror(stream)) return LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s: %s", name, strerror(errno));
    return LAP_OK;
}

lap_status lap_session_read_text(lap_session *session, lap_error *error) {
    const char *prompt = session->arguments.prompt, *path = session->arguments.file;
    if (prompt)
        return lap_bytes_append(&session->text, prompt, strlen(prompt)) ? LAP_OK : LAP_NO_MEMORY(error);
    if (strcmp(path, "-") == 0) return read_stream(stdin, "standard input", &session->text, error);
    FILE *file = fopen(path, "rb");
    if (!file) return LAP_FAIL(error, LAP_ERROR_IO, "cannot open %s: %s", path, strerror(errno));
    lap_status status = read_stream(file, path, &session->text, error);
    fclose(file);
    return status;
}

lap_status lap_session_find_model(lap_session *session, lap_error *error) {
    if (session->model_path) return LAP_OK;
    return lap_hub_resolve(&session->arena, session->arguments.model, LAP_HUB_MODEL, &session->model_path,
                           error);
}

lap_status lap_session_open_model(lap_session *session, lap_error *error) {
    LAP_TRY(lap_session_find_model(session, error));
    return lap_model_open(session->model_path, &session->model, error);
}

lap_status lap_session_open_tokenizer(lap_session *session, lap_error *error) {
    const char *given = session->arguments.tokenizer, *path = session->model_path;
    if (given || !path)
        LAP_TRY(lap_hub_resolve(&session->arena, given ? given : session->arguments.model, LAP_HUB_TOKENIZER,
                                &path, error));
    return lap_tokenizer_open(path, &session->tokenizer, error);
}

lap_status lap_session_encode(lap_session *session, bool literal, lap_error *error) {
    lap_span span = {session->text.count ? session->text.items : "", session->text.count, literal};
    unsigned flags = session->arguments.no_bos ? LAP_ENCODE_NO_BOS : 0;
    return lap_encode(session->tokenizer, &span, 1, flags, &session->tokens, error);
}

lap_status lap_session_create_context(lap_session *session, lap_error *error) {
    return lap_context_create(session->model, &session->arguments.context, &session->context, error);
}

void lap_session_close(lap_session *session) {
    lap_context_free(session->context);
    lap_tokens_free(&session->tokens);
    lap_tokenizer_close(session->tokenizer);
    lap_model_close(session->model);
    free(session->text.items);
    lap_arena_free(&session->arena);
}

void lap_session_note_device(const lap_session *session) {
    const lap_context_info *info = lap_context_describe(session->context);
    const lap_device_info *device = info->device;
    lap_note("device: %s, %s, %s kernels", device->id, device->name, info->kernels);
    if (strcmp(device->kind, "software") == 0)
        lap_note("%s is a software device: it computes on the CPU, and --device cpu is faster", device->id);
    if (info->fallback_nodes)
        lap_note("%zu of %zu nodes fell back to the CPU; `lapilli plan` says why", info->fallback_nodes,
                 info->nodes);
}

void lap_session_print_device(const lap_session *session, lap_printer *json) {
    const lap_context_info *info = lap_context_describe(session->context);
    lap_print_text(json, "device", info->device->id);
    lap_print_text(json, "device_name", info->device->name);
    lap_print_text(json, "device_kind", info->device->kind);
    lap_print_text(json, "kernels", info->kernels);
    lap_print_count(json, "fallback_nodes", info->fallback_nodes);
    lap_print_count(json, "context_length", (uint64_t)info->length);
}
