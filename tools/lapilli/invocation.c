#include "invocation.h"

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
    if (mention->remote_use < LAP_REMOTE_FILE || mention->remote_use > LAP_REMOTE_TOKENIZER) return NULL;
    if (mention->remote_use == LAP_REMOTE_MODEL && lap_path_is_folder(mention->value)) return NULL;
    return strcmp(mention->value, "-") == 0 ? "/dev/stdin" : mention->value;
}

lap_status lap_invocation_check_output(const lap_invocation *invocation, const char *path,
                                       lap_content content, lap_error *error) {
    lap_texts inputs = {0};
    if (!LAP_RESERVE(&inputs, invocation->arguments.mentions.count + 1)) return LAP_NO_MEMORY(error);
    if (invocation->arguments.text_is_piped) inputs.items[inputs.count++] = "/dev/stdin";
    for (size_t i = 0; i < invocation->arguments.mentions.count; i++) {
        const char *input = input_of(&invocation->arguments.mentions.items[i]);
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

lap_status lap_invocation_read_text(lap_invocation *invocation, bool allow_nul, lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    for (size_t i = 0; i < arguments->text.count; i++) {
        const lap_text_part *part = &arguments->text.items[i];
        const size_t seam = invocation->text.count;
        LAP_TRY(lap_read_text(part->prompt, part->file, allow_nul, &invocation->text, error));
        LAP_TRY(join(&invocation->text, seam, error));
    }
    if (invocation->text.count || !arguments->text_is_piped) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "standard input is empty; give -p TEXT or -f FILE");
}

lap_status lap_invocation_find_model(lap_invocation *invocation, lap_error *error) {
    if (invocation->model_path) return LAP_OK;
    return lap_hub_resolve(&invocation->arena, invocation->arguments.model, LAP_HUB_MODEL,
                           &invocation->model_path, error);
}

lap_status lap_invocation_open_model(lap_invocation *invocation, lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    lap_model_options options = {.size = sizeof options,
                                 .data_paths = arguments->data.items,
                                 .weights = arguments->weights,
                                 .method = arguments->method};
    LAP_TRY(lap_invocation_find_model(invocation, error));
    return lap_model_open_with(invocation->model_path, &options, &invocation->model, error);
}

int32_t lap_invocation_longest_context(const lap_invocation *invocation) {
    int32_t longest = lap_model_describe(invocation->model)->longest_context;
    return longest ? longest : INT32_MAX;
}

const char *lap_invocation_more_context(const lap_invocation *invocation, int64_t tokens) {
    return tokens > lap_invocation_longest_context(invocation) ? "export with a larger --max_context_length"
                                                               : "raise --ctx";
}

lap_status lap_invocation_open_tokenizer(lap_invocation *invocation, lap_error *error) {
    const char *given = invocation->arguments.tokenizer, *path = invocation->model_path;
    if (given || !path)
        LAP_TRY(lap_hub_resolve(&invocation->arena, given ? given : invocation->arguments.model,
                                LAP_HUB_TOKENIZER, &path, error));
    LAP_TRY(lap_tokenizer_open(path, &invocation->tokenizer, error));
    return invocation->model ? lap_model_check_tokenizer(invocation->model, invocation->tokenizer, error)
                             : LAP_OK;
}

lap_status lap_invocation_open_template(lap_invocation *invocation, const char **source,
                                        lap_template **chat_template, lap_error *error) {
    const char *path = invocation->arguments.chat.template_file;
    *source = lap_tokenizer_describe(invocation->tokenizer)->chat_template;
    if (path) {
        lap_bytes text = {0};
        const lap_status status = lap_read_text(NULL, path, false, &text, error);
        *source = lap_arena_text(&invocation->arena, text.items, text.count);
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
            invocation->arguments.tokenizer ? invocation->arguments.tokenizer : invocation->arguments.model);
    return lap_template_create(invocation->tokenizer, *source, chat_template, error);
}

lap_status lap_invocation_encode(lap_invocation *invocation, bool literal, lap_error *error) {
    lap_span span = {invocation->text.count ? invocation->text.items : "", invocation->text.count, literal};
    unsigned flags = invocation->arguments.no_bos ? LAP_ENCODE_NO_BOS : 0;
    return lap_encode(invocation->tokenizer, &span, 1, flags, &invocation->tokens, error);
}

static const lap_context_options *options_for_running(lap_invocation *invocation) {
    lap_arguments *arguments = &invocation->arguments;
    lap_interrupt_catch();
    if (!arguments->context.cancelled) arguments->context.cancelled = lap_interrupt_cancels;
    if (arguments->trace || arguments->bench.profile) arguments->context.observer = lap_events_observe;
    arguments->context.observer_user = &invocation->events;
    return &arguments->context;
}

lap_status lap_invocation_create_context(lap_invocation *invocation, lap_error *error) {
    return lap_context_create(invocation->model, options_for_running(invocation), &invocation->context,
                              error);
}

lap_status lap_invocation_create_reference(lap_invocation *invocation, lap_error *error) {
    const lap_context_options *given = options_for_running(invocation);
    lap_context_options options = {.size = sizeof options,
                                   .device = "cpu",
                                   .kernels = "reference",
                                   .length = given->length,
                                   .batch = given->batch,
                                   .threads = given->threads,
                                   .cancelled = given->cancelled,
                                   .user = given->user};
    return lap_context_create(invocation->model, &options, &invocation->reference, error);
}

lap_status lap_invocation_open_module(lap_invocation *invocation, lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    lap_module_options options = {.size = sizeof options,
                                  .data_paths = arguments->data.items,
                                  .weights = arguments->weights,
                                  .shapes = arguments->shapes.items};
    LAP_TRY(lap_invocation_find_model(invocation, error));
    LAP_TRY(lap_module_open(invocation->model_path, &options, &invocation->module, error));
    return lap_method_find(invocation->module, arguments->method, &invocation->method, error);
}

static lap_status refuse_count(const lap_method_info *method, size_t given, lap_error *error) {
    char list[sizeof error->message / 2] = "";
    for (size_t i = 0, used = 0; i < method->input_count && used < sizeof list; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : ": ",
                                 lap_array_type(&method->inputs[i]).text);
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "-i names %zu file%s, and %s takes %zu%s", given,
                    given == 1 ? "" : "s", method->name, method->input_count, list);
}

lap_status lap_invocation_read_inputs(lap_invocation *invocation, lap_array **inputs, lap_error *error) {
    const lap_method_info *method = invocation->method;
    const lap_texts *paths = &invocation->arguments.inputs;
    if (paths->count != method->input_count) return refuse_count(method, paths->count, error);
    *inputs = LAP_NEW(&invocation->arena, lap_array, paths->count);
    if (!*inputs) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < paths->count; i++) {
        lap_array *input = &(*inputs)[i];
        LAP_TRY(lap_npy_read(&invocation->arena, paths->items[i], input, error));
        if (input->dtype == LAP_DTYPE_F32 && method->inputs[i].dtype == LAP_DTYPE_BF16)
            LAP_TRY(lap_array_narrow(&invocation->arena, input, error));
    }
    return LAP_OK;
}

lap_status lap_invocation_create_executor(lap_invocation *invocation, lap_error *error) {
    return lap_executor_create(invocation->module, options_for_running(invocation), &invocation->executor,
                               error);
}

lap_status lap_invocation_open_cases(lap_invocation *invocation, lap_error *error) {
    return lap_cases_open(invocation->arguments.model, options_for_running(invocation), &invocation->cases,
                          error);
}

static void note_open_sizes(const lap_invocation *invocation) {
    const lap_method_info *method = invocation->method;
    for (size_t i = 0; !invocation->arguments.inputs.count && !invocation->arguments.shapes.count &&
                       i < method->input_count;
         i++)
        if (method->input_open_axes[i])
            lap_note("input %zu has open sizes, and is taken as %s; --shape chooses another", i,
                     lap_array_type(&method->inputs[i]).text);
}

lap_status lap_invocation_open_either(lap_invocation *invocation, lap_error *error) {
    LAP_TRY(lap_invocation_find_model(invocation, error));
    if (lap_is_module(invocation->model_path)) {
        LAP_TRY(lap_invocation_open_module(invocation, error));
        note_open_sizes(invocation);
        if (invocation->arguments.method || !lap_module_is_language_model(invocation->module)) return LAP_OK;
        lap_module_close(invocation->module);
        invocation->module = NULL;
    }
    if (invocation->arguments.shapes.count)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s is no program with open sizes; leave out --shape",
                        invocation->arguments.model);
    return lap_invocation_open_model(invocation, error);
}

lap_status lap_invocation_plan(lap_invocation *invocation, lap_error *error) {
    const lap_context_options *options = &invocation->arguments.context;
    if (!invocation->arguments.model) return lap_plan_create_for_kernels(options, &invocation->plan, error);
    LAP_TRY(lap_invocation_open_either(invocation, error));
    return invocation->module ? lap_plan_create_for_module(invocation->module, invocation->method->name,
                                                           options, &invocation->plan, error)
                              : lap_plan_create(invocation->model, options, &invocation->plan, error);
}

void lap_invocation_close(lap_invocation *invocation) {
    lap_events_free(&invocation->events);
    lap_verification_free(invocation->verification);
    lap_cases_close(invocation->cases);
    lap_plan_free(invocation->plan);
    lap_executor_free(invocation->executor);
    lap_module_close(invocation->module);
    lap_saved_state_close(invocation->state);
    lap_context_free(invocation->reference);
    lap_context_free(invocation->context);
    lap_tokens_free(&invocation->tokens);
    lap_tokenizer_close(invocation->tokenizer);
    lap_model_close(invocation->model);
    free(invocation->text.items);
    lap_arena_free(&invocation->arena);
    lap_arguments_free(&invocation->arguments);
}

static const lap_context_info *describe(const lap_invocation *invocation) {
    if (invocation->cases) return lap_cases_describe(invocation->cases);
    return invocation->executor ? lap_executor_describe(invocation->executor)
                                : lap_context_describe(invocation->context);
}

void lap_invocation_note_device(const lap_invocation *invocation) {
    lap_note_device(describe(invocation));
}

void lap_invocation_print_device(const lap_invocation *invocation, lap_printer *json) {
    const lap_context_info *info = describe(invocation);
    lap_print_text(json, "device", info->device->id);
    lap_print_text(json, "device_name", info->device->name);
    lap_print_text(json, "device_kind", info->device->kind);
    lap_print_text(json, "kernels", info->kernels);
    lap_print_count(json, "fallback_nodes", info->fallback_nodes);
    if (info->rest) lap_print_text(json, "rest", info->rest);
    lap_print_text(json, "driver", info->device->driver);
    lap_print_threads(json, info->device);
    lap_print_number(json, "node_share", lap_shares_of(info).nodes);
    lap_print_number(json, "arithmetic_share", lap_shares_of(info).arithmetic);
    lap_print_count(json, "copied_bytes", info->tally->copied_bytes);
    lap_print_number(json, "self_check_s", info->tally->check_seconds);
    lap_print_texts(json, "notes", info->notes);
    if (invocation->context) lap_print_count(json, "context_length", (uint64_t)info->length);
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
