// What the server makes of a request: who may ask, what is answered at once, and what becomes a job.
#ifndef LAP_CLI_SERVER_ROUTES_H
#define LAP_CLI_SERVER_ROUTES_H

#include "server/incoming.h"
#include "server/queue.h"

typedef struct lap_service {
    const lap_model *model;
    const char *name;    // of the model
    const char *api_key; // or NULL
    time_t started;
    int32_t context_length;
    lap_generate_options defaults; // as the command line gives them
    uint64_t random;               // for seeds
    size_t most_waiting;
    lap_queue queue;
} lap_service;

// Judges a request by its head, before the body is read.
lap_status lap_route_admit(const lap_service *service, const lap_incoming *request, lap_refusal *refusal);

// Prints the answer or the refusal of a whole request that was admitted, and gives its HTTP status. Or it
// queues a `job` for the client, and prints nothing.
int lap_route_serve(lap_service *service, const lap_incoming *request, void *client, lap_job **job,
                    lap_printer *json);

// The methods that a path takes, or NULL.
const char *lap_route_methods(const char *path);

#endif
