#include "server/routes.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/random.h"
#include "sampling.h"

#define BEARER "Bearer "
#define ONE_MODEL "/v1/models/"

typedef enum route { NONE, HEALTH, MODELS, MODEL, CHAT, PLAIN } route;

static route route_of(const char *path) {
    if (strcmp(path, "/health") == 0) return HEALTH;
    if (strcmp(path, "/v1/models") == 0) return MODELS;
    if (strncmp(path, ONE_MODEL, strlen(ONE_MODEL)) == 0) return MODEL;
    if (strcmp(path, "/v1/chat/completions") == 0) return CHAT;
    return strcmp(path, "/v1/completions") == 0 ? PLAIN : NONE;
}

const char *lap_route_methods(const char *path) {
    route found = route_of(path);
    return found == NONE ? NULL : found == CHAT || found == PLAIN ? "POST" : "GET, HEAD";
}

// The time that it takes does not depend on how much of the key is right.
static bool has_key(const char *authorization, const char *key) {
    if (!authorization || strncasecmp(authorization, BEARER, strlen(BEARER)) != 0) return false;
    const char *given = authorization + strlen(BEARER);
    size_t length = strlen(given), key_length = strlen(key);
    volatile size_t difference = length ^ key_length;
    for (size_t i = 0; i < length; i++) difference |= (uint8_t)(given[i] ^ key[i % key_length]);
    return difference == 0;
}

lap_status lap_route_admit(const lap_service *service, const lap_incoming *request, lap_refusal *refusal) {
    const char *methods = lap_route_methods(request->path), *method = request->method;
    if (service->api_key && route_of(request->path) != HEALTH &&
        !has_key(request->authorization, service->api_key)) {
        refusal->code = "invalid_api_key";
        return LAP_REFUSE(refusal, LAP_HTTP_UNAUTHORIZED,
                          "the API key is missing or wrong; send it as `Authorization: Bearer KEY`");
    }
    // Or any page that the user visits could have the browser put the model to work.
    if (!service->api_key && request->has_origin)
        return LAP_REFUSE(refusal, LAP_HTTP_FORBIDDEN,
                          "a request with an Origin header is served only if the server has an API key");
    if (!methods)
        return LAP_REFUSE(
            refusal, LAP_HTTP_NOT_FOUND,
            "there is no %.80s; there are /v1/chat/completions, /v1/completions, /v1/models and "
            "/health",
            request->path);
    bool reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    if (strcmp(methods, reads ? "GET, HEAD" : method) == 0) return LAP_OK;
    return LAP_REFUSE(refusal, LAP_HTTP_WRONG_METHOD, "%.80s takes %s, not %.16s", request->path, methods,
                      method);
}

static void print_model(const lap_service *service, lap_printer *json) {
    lap_print_open(json, NULL, '{');
    lap_print_text(json, "id", service->name);
    lap_print_text(json, "object", "model");
    lap_print_count(json, "created", (uint64_t)service->started);
    lap_print_text(json, "owned_by", "lapilli");
    lap_print_count(json, "context_length", (uint64_t)service->context_length);
    lap_print_close(json, '}');
}

static void print_facts(lap_service *service, route wanted, lap_printer *json) {
    if (wanted == MODEL) {
        print_model(service, json);
        return;
    }
    lap_print_open(json, NULL, '{');
    if (wanted == HEALTH) {
        lap_print_text(json, "status", "ok");
        lap_print_count(json, "requests", lap_queue_count(&service->queue));
    } else {
        lap_print_text(json, "object", "list");
        lap_print_open(json, "data", '[');
        print_model(service, json);
        lap_print_close(json, ']');
    }
    lap_print_close(json, '}');
}

static lap_status fill(lap_service *service, const lap_incoming *request, lap_job *job,
                       lap_refusal *refusal) {
    if (!job) return LAP_NO_MEMORY(&refusal->error);
    lap_query *query = &job->query;
    query->chat = route_of(request->path) == CHAT;
    query->generate = service->defaults;
    query->generate.whole_prompt = true;
    query->generate.seed = lap_random(&service->random);
    LAP_TRY(lap_query_read(query, &request->body, refusal));
    query->generate = lap_sampling_settle(query->generate, service->model);
    if (lap_queue_count(&service->queue) <= service->most_waiting) return LAP_OK;
    refusal->code = "queue_full";
    return LAP_REFUSE(refusal, LAP_HTTP_UNAVAILABLE,
                      "the queue of %zu is full; try again, or raise the server's --queue",
                      service->most_waiting);
}

int lap_route_serve(lap_service *service, const lap_incoming *request, void *client, lap_job **job,
                    lap_printer *json) {
    route wanted = route_of(request->path);
    lap_refusal refusal = {0};
    if (wanted != MODELS && wanted != MODEL && lap_refuse_if_changed(service->model, &refusal) != LAP_OK) {
        lap_print_refusal(json, &refusal);
        return lap_refusal_status(&refusal);
    }
    if (wanted != CHAT && wanted != PLAIN) {
        print_facts(service, wanted, json);
        return LAP_HTTP_OK;
    }
    lap_job *made = calloc(1, sizeof *made);
    if (fill(service, request, made, &refusal) != LAP_OK) {
        lap_print_refusal(json, &refusal);
        lap_job_free(made);
        return lap_refusal_status(&refusal);
    }
    made->output.client = client;
    lap_queue_add(&service->queue, *job = made);
    return LAP_HTTP_OK;
}
