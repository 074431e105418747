// lapilli serve: answers OpenAI's API over HTTP.
#include "invocation.h"

#include "os/library.h"

static const lap_option options[] = {
    {"--host", NULL, "HOST", "the address to listen on", LAP_INTO(serve.host), .preset = "127.0.0.1"},
    {"--port", NULL, "P", "the port; 0 takes any that is free", LAP_INTO(serve.port), .preset = "8080",
     .high = 65535},
    {"--api-key", NULL, "KEY", "the key that clients must send (default: LAPILLI_API_KEY, or none)",
     LAP_INTO(serve.api_key)},
    {"--name", NULL, "NAME", "what answers call the model (default: its file, folder or hf: name)",
     LAP_INTO(serve.name)},
    {"--template", NULL, "FILE", "use this Jinja template in place of the model's own",
     LAP_INTO(chat.template_file), .remote_use = LAP_REMOTE_FILE},
    {"--queue", NULL, "N", "most requests that wait for the model", LAP_INTO(serve.queue), .preset = "64",
     .high = 256},
    {"--max-body", NULL, "KIB", "the largest request", LAP_INTO(serve.body_kib), .preset = "1024", .low = 1,
     .high = 65536},
    {"--timeout", NULL, "S", "seconds for a client to send a request, or to go on reading",
     LAP_INTO(serve.timeout), .preset = "60", .low = 1},
    {0},
};

#ifdef LAP_HAVE_LIBEVENT

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "interrupt.h"
#include "server/answer.h"
#include "server/network.h"

typedef struct server {
    lap_service service;
    lap_network network;
    lap_answerer answerer;
} server;

// Clients are not told the folders that lead to the model.
static const char *name_of(lap_arena *arena, const char *model) {
    if (strncmp(model, "hf:", strlen("hf:")) == 0) return model + strlen("hf:");
    size_t end = strlen(model);
    while (end > 1 && model[end - 1] == '/') end--;
    size_t start = end;
    while (start > 0 && model[start - 1] != '/') start--;
    return lap_arena_text(arena, model + start, end - start);
}

static lap_status configure(lap_invocation *invocation, server *s, lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    const char *key = arguments->serve.api_key ? arguments->serve.api_key : getenv("LAPILLI_API_KEY");
    if (key && (!*key || strpbrk(key, " \t\r\n")))
        return LAP_FAIL(
            error, LAP_ERROR_ARGUMENT,
            "the API key is empty, or holds white space; give %s a key, or leave it %s to serve without one",
            arguments->serve.api_key ? "--api-key" : "LAPILLI_API_KEY",
            arguments->serve.api_key ? "out" : "unset");
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    s->service.name =
        arguments->serve.name ? arguments->serve.name : name_of(&invocation->arena, arguments->model);
    s->service.api_key = key;
    s->service.started = now.tv_sec;
    s->service.defaults = arguments->generate;
    s->service.random = (uint64_t)now.tv_sec << 32 | (uint64_t)now.tv_nsec;
    s->service.most_waiting = (size_t)arguments->serve.queue;
    s->answerer = (lap_answerer){.name = s->service.name, .random = ~s->service.random};
    s->network.clients = (lap_clients){.service = &s->service,
                                       .body_limit = (size_t)arguments->serve.body_kib * LAP_KIB,
                                       .timeout = arguments->serve.timeout};
    return s->service.name ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status load(lap_invocation *invocation, server *s, lap_error *error) {
    lap_answerer *answerer = &s->answerer;
    LAP_TRY(lap_invocation_open_model(invocation, error));
    LAP_TRY(lap_invocation_open_tokenizer(invocation, error));
    const char *source;
    lap_status status = lap_invocation_open_template(invocation, &source, &answerer->chat_template, error);
    if (status != LAP_OK && invocation->arguments.chat.template_file) return status;
    if (status != LAP_OK) lap_note("only /v1/completions will work: %s", error->message);
    invocation->arguments.context.cancelled = lap_answer_is_unwanted;
    invocation->arguments.context.user = answerer;
    LAP_TRY(lap_invocation_create_context(invocation, error));
    answerer->model = s->service.model = invocation->model;
    answerer->tokenizer = invocation->tokenizer;
    answerer->context = invocation->context;
    s->service.context_length = lap_context_describe(invocation->context)->length;
    return LAP_OK;
}

static lap_status announce(const lap_invocation *invocation, const server *s, lap_error *error) {
    const char *host = s->network.host;
    const lap_device_info *device = lap_context_describe(invocation->context)->device;
    char url[sizeof s->network.host + 32];
    bool six = strchr(host, ':') != NULL;
    snprintf(url, sizeof url, "http://%s%s%s:%d/v1", six ? "[" : "", host, six ? "]" : "", s->network.port);
    if (!s->service.api_key && strncmp(host, "127.", strlen("127.")) != 0 && strcmp(host, "::1") != 0)
        lap_note("anyone who can reach this port can use the model; set --api-key");
    lap_note("device: %s, %s; context: %d tokens", device->id, device->name, s->service.context_length);
    lap_notes_end(true);
    if (!invocation->arguments.json) {
        printf("serving %s at %s\n", s->service.name, url);
        return lap_output_flush(error);
    }
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_print_text(&json, "url", url);
    lap_print_text(&json, "host", host);
    lap_print_count(&json, "port", (uint64_t)s->network.port);
    lap_print_text(&json, "model", s->service.name);
    lap_print_text(&json, "device", device->id);
    lap_print_close(&json, '}');
    return lap_output_flush(error);
}

// A port that is taken shows before the model has loaded.
static lap_status serve(lap_invocation *invocation, server *s, lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    LAP_TRY(lap_queue_open(&s->service.queue, error));
    LAP_TRY(configure(invocation, s, error));
    LAP_TRY(lap_network_listen(&s->network, arguments->serve.host, arguments->serve.port, error));
    LAP_TRY(load(invocation, s, error));
    LAP_TRY(announce(invocation, s, error));
    LAP_TRY(lap_network_start(&s->network, error));
    lap_answer_all(&s->answerer, &s->service.queue);
    if (!lap_interrupted()) return LAP_FAIL(error, LAP_ERROR_IO, "the server's event loop has failed");
    lap_interrupt_forget(); // a signal is how a server's work is meant to end
    return LAP_OK;
}

static lap_status run(lap_invocation *invocation, lap_error *error) {
    server s = {0};
    lap_status status = serve(invocation, &s, error);
    lap_network_close(&s.network);
    lap_queue_close(&s.service.queue);
    lap_context_free(invocation->context); // it refers to the answerer
    invocation->context = NULL;
    lap_template_free(s.answerer.chat_template);
    return status;
}

#else

static lap_status run(lap_invocation *invocation, lap_error *error) {
    (void)invocation;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "this build has no server; install libevent and http-parser" LAP_PACKAGE(
                        "libevent-dev libhttp-parser-dev", "libevent", "libevent") " and build again");
}

#endif

const lap_command lap_command_serve = {
    .name = "serve",
    .usage = "MODEL [--host HOST] [--port P] [OPTIONS]",
    .summary = "Answer OpenAI's API over HTTP",
    .takes_model = true,
    .options = {options, lap_sampling_options, lap_tokenizer_options, lap_program_options, lap_device_options,
                lap_context_size_options},
    .run = run,
};
