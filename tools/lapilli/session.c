#include "session.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "hub/hub.h"
#include "input.h"
#include "interrupt.h"
#include "npy.h"
#include "os/file.h"

// Of a model's folder, the library knows which files it reads.
static const char *input_of(const lap_mention *mention) {
    if (mention->travel < LAP_TRAVEL_FILE || mention->travel > LAP_TRAVEL_TOKENIZER) return NULL;
    if (mention->travel == LAP_TRAVEL_MODEL && lap_path_is_folder(mention->value)) return NULL;
    return strcmp(mention->value, "-") == 0 ? "/dev/stdin" : mention->value;
}

lap_status lap_invocation_check_output(const lap_invocation *session, const char *path, lap_content content,
                                       lap_error *error) {
    lap_texts inputs = {0};
    if (!LAP_RESERVE(&inputs, session->arguments.mentions.count + 1)) return LAP_NO_MEMORY(error);
    if (session->arguments.text_is_piped) inputs.items[inputs.count++] = "/dev/stdin";
    for (size_t i = 0; i < session->arguments.mentions.count; i++) {
        const char *input = input_of(&session->arguments.mentions.items[i]);
        if (input) inputs.items[inputs.count++] = input;
    }
    const lap_status status = lap_overwrite_check(path, content, inputs.items, inputs.count, error);
    free(inputs.items);
    return status;
}

static lap_status join(lap_bytes *text, size_t seam, lap_error *error) {
    if (!seam || seam == text->count || isspace((unsigned char)text->items[seam - 1]) ||
        isspace((unsigned char)text->items[seam]))
        return LAP_OK;
    if (!LAP_RESERVE(text, 1)) return LAP_NO_MEMORY(error);
    memmove(text->items + seam + 1, text->items + seam, text->count++ - seam);
    text->items[seam] = '\n';
    return LAP_OK;
}

lap_status lap_invocation_read_text(lap_invocation *session, bool allow_nul, lap_error *error) {
    const lap_arguments *arguments = &session->arguments;
    for (size_t i = 0; i < arguments->text.count; i++) {
        const lap_text_part *part = &arguments->text.items[i];
        const size_t seam = session->text.count;
        LAP_TRY(lap_read_text(part->prompt, part->file, allow_nul, &session->text, error));
        LAP_TRY(join(&session->text, seam, error));
    }
    if (session->text.count || !arguments->text_is_piped) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "standard input is empty; give -p TEXT or -f FILE");
}

lap_status lap_invocation_find_model(lap_invocation *session, lap_error *error) {
    if (session->model_path) return LAP_OK;
    return lap_hub_resolve(&session->arena, session->arguments.model, LAP_HUB_MODEL, &session->model_path,
                           error);
}

lap_status lap_invocation_open_model(lap_invocation *session, lap_error *error) {
    const lap_arguments *arguments = &session->arguments;
    lap_model_options options = {.size = sizeof options,
                                 .data_paths = arguments->data.items,
                                 .weights = arguments->weights,
                                 .method = arguments->method};
    LAP_TRY(lap_invocation_find_model(session, error));
    return lap_model_open_with(session->model_path, &options, &session->model, error);
}

int32_t lap_invocation_longest_context(const lap_invocation *session) {
    int32_t longest = lap_model_describe(session->model)->longest_context;
    return longest ? longest : INT32_MAX;
}

const char *lap_invocation_more_context(const lap_invocation *session, int64_t tokens) {
    return tokens > lap_invocation_longest_context(session) ? "export with a larger --max_context_length"
                                                            : "raise --ctx";
}

lap_status lap_invocation_open_tokenizer(lap_invocation *session, lap_error *error) {
    const char *given = session->arguments.tokenizer, *path = session->model_path;
    if (given || !path)
        LAP_TRY(lap_hub_resolve(&session->arena, given ? given : session->arguments.model, LAP_HUB_TOKENIZER,
                                &path, error));
    LAP_TRY(lap_tokenizer_open(path, &session->tokenizer, error));
    return session->model ? lap_model_check_tokenizer(session->model, session->tokenizer, error) : LAP_OK;
}

lap_status lap_invocation_open_template(lap_invocation *session, const char **source,
                                        lap_template **chat_template, lap_error *error) {
    const char *path = session->arguments.chat.template_file;
    *source = lap_tokenizer_describe(session->tokenizer)->chat_template;
    if (path) {
        lap_bytes text = {0};
        const lap_status status = lap_read_text(NULL, path, false, &text, error);
        *source = lap_arena_text(&session->arena, text.items, text.count);
        free(text.items);
        LAP_TRY(status);
        if (!*source) return LAP_NO_MEMORY(error);
        if (!text.count)
            return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s is empty or is not text, so it is no chat template",
                            path);
    }
    if (!*source)
        return LAP_FAIL(
            error, LAP_ERROR_UNSUPPORTED,
            "%s has no chat template; use an instruction-tuned model, give --template FILE, or continue a "
            "text with `lapilli run`",
            session->arguments.tokenizer ? session->arguments.tokenizer : session->arguments.model);
    return lap_template_create(session->tokenizer, *source, chat_template, error);
}

lap_status lap_invocation_encode(lap_invocation *session, bool literal, lap_error *error) {
    lap_span span = {session->text.count ? session->text.items : "", session->text.count, literal};
    unsigned flags = session->arguments.no_bos ? LAP_ENCODE_NO_BOS : 0;
    return lap_encode(session->tokenizer, &span, 1, flags, &session->tokens, error);
}

static const lap_context_options *options_for_running(lap_invocation *session) {
    lap_arguments *arguments = &session->arguments;
    lap_interrupt_catch();
    if (!arguments->context.cancelled) arguments->context.cancelled = lap_interrupt_cancels;
    if (arguments->trace || arguments->bench.profile) arguments->context.observer = lap_events_observe;
    arguments->context.observer_user = &session->events;
    return &arguments->context;
}

lap_status lap_invocation_create_context(lap_invocation *session, lap_error *error) {
    return lap_context_create(session->model, options_for_running(session), &session->context, error);
}

lap_status lap_invocation_open_module(lap_invocation *session, lap_error *error) {
    const lap_arguments *arguments = &session->arguments;
    lap_module_options options = {
        .size = sizeof options, .data_paths = arguments->data.items, .weights = arguments->weights};
    LAP_TRY(lap_invocation_find_model(session, error));
    LAP_TRY(lap_module_open(session->model_path, &options, &session->module, error));
    return lap_method_find(session->module, arguments->method, &session->method, error);
}

static lap_status refuse_count(const lap_method_info *method, size_t given, lap_error *error) {
    char list[sizeof error->message / 2] = "";
    for (size_t i = 0, used = 0; i < method->input_count && used < sizeof list; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : ": ",
                                 lap_array_type(&method->inputs[i]).text);
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "-i names %zu file%s, and %s takes %zu%s", given,
                    given == 1 ? "" : "s", method->name, method->input_count, list);
}

lap_status lap_invocation_read_inputs(lap_invocation *session, lap_array **inputs, lap_error *error) {
    const lap_method_info *method = session->method;
    const lap_texts *paths = &session->arguments.inputs;
    if (paths->count != method->input_count) return refuse_count(method, paths->count, error);
    *inputs = LAP_NEW(&session->arena, lap_array, paths->count);
    if (!*inputs) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < paths->count; i++) {
        lap_array *input = &(*inputs)[i];
        LAP_TRY(lap_npy_read(&session->arena, paths->items[i], input, error));
        if (input->dtype == LAP_DTYPE_F32 && method->inputs[i].dtype == LAP_DTYPE_BF16)
            LAP_TRY(lap_array_narrow(&session->arena, input, error));
    }
    return LAP_OK;
}

lap_status lap_invocation_create_executor(lap_invocation *session, lap_error *error) {
    return lap_executor_create(session->module, options_for_running(session), &session->executor, error);
}

lap_status lap_invocation_open_cases(lap_invocation *session, lap_error *error) {
    return lap_cases_open(session->arguments.model, options_for_running(session), &session->cases, error);
}

lap_status lap_invocation_open_either(lap_invocation *session, lap_error *error) {
    LAP_TRY(lap_invocation_find_model(session, error));
    if (lap_is_module(session->model_path)) {
        LAP_TRY(lap_invocation_open_module(session, error));
        if (session->arguments.method || !lap_module_is_language_model(session->module)) return LAP_OK;
        lap_module_close(session->module);
        session->module = NULL;
    }
    return lap_invocation_open_model(session, error);
}

lap_status lap_invocation_plan(lap_invocation *session, lap_error *error) {
    const lap_context_options *options = &session->arguments.context;
    if (!session->arguments.model) return lap_plan_create_for_kernels(options, &session->plan, error);
    LAP_TRY(lap_invocation_open_either(session, error));
    return session->module ? lap_plan_create_for_module(session->module, session->method->name, options,
                                                        &session->plan, error)
                           : lap_plan_create(session->model, options, &session->plan, error);
}

void lap_invocation_close(lap_invocation *session) {
    lap_events_free(&session->events);
    lap_verification_free(session->verification);
    lap_cases_close(session->cases);
    lap_plan_free(session->plan);
    lap_executor_free(session->executor);
    lap_module_close(session->module);
    lap_context_free(session->context);
    lap_tokens_free(&session->tokens);
    lap_tokenizer_close(session->tokenizer);
    lap_model_close(session->model);
    free(session->text.items);
    lap_arena_free(&session->arena);
    lap_arguments_free(&session->arguments);
}

static const lap_context_info *describe(const lap_invocation *session) {
    if (session->cases) return lap_cases_describe(session->cases);
    return session->executor ? lap_executor_describe(session->executor)
                             : lap_context_describe(session->context);
}

void lap_invocation_note_device(const lap_invocation *session) {
    lap_note_device(describe(session));
}

void lap_invocation_print_device(const lap_invocation *session, lap_printer *json) {
    const lap_context_info *info = describe(session);
    lap_print_text(json, "device", info->device->id);
    lap_print_text(json, "device_name", info->device->name);
    lap_print_text(json, "device_kind", info->device->kind);
    lap_print_text(json, "kernels", info->kernels);
    lap_print_count(json, "fallback_nodes", info->fallback_nodes);
    if (info->rest) lap_print_text(json, "rest", info->rest);
    lap_print_text(json, "driver", info->device->driver);
    lap_print_number(json, "node_share", lap_shares_of(info).nodes);
    lap_print_number(json, "arithmetic_share", lap_shares_of(info).arithmetic);
    lap_print_count(json, "copied_bytes", info->tally->copied_bytes);
    lap_print_number(json, "self_check_s", info->tally->check_seconds);
    lap_print_texts(json, "notes", info->notes);
    if (session->context) lap_print_count(json, "context_length", (uint64_t)info->length);
}

lap_status lap_settle_on_gpu(lap_context_options *context, lap_error *error) {
    lap_devices *devices;
    const lap_device_info *device;
    if (strcmp(context->device, "auto") != 0) return LAP_OK;
    LAP_TRY(lap_devices_open(&devices, error));
    for (size_t i = 0; strcmp(context->device, "auto") == 0 && (device = lap_devices_get(devices, i)); i++)
        if (strcmp(device->kind, "gpu") == 0)
            context->device = strstr(device->id, "vulkan") ? "vulkan" : "opencl";
    lap_devices_close(devices);
    return LAP_OK;
}
