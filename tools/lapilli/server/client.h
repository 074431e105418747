// One connection: its requests in turn, and the sending of their answers.
#ifndef LAP_CLI_SERVER_CLIENT_H
#define LAP_CLI_SERVER_CLIENT_H

#include "server/libevent.h"
#include "server/routes.h"

typedef struct lap_client lap_client;

typedef struct lap_clients {
    lap_libevent ev;
    struct event_base *base;
    lap_service *service;
    size_t body_limit;
    int32_t timeout; // in seconds, for a whole request to arrive, and for a reader to take anything
    lap_client *first;
    size_t count;
} lap_clients;

// Takes over the socket.
void lap_clients_add(lap_clients *clients, int socket);
// Sends what the jobs have posted.
void lap_clients_deliver(lap_clients *clients);

// Closes the connection that has gone longest without a job. False if none can be spared yet.
bool lap_clients_make_room(lap_clients *clients);

typedef enum lap_close_which {
    LAP_CLOSE_LATE,
    LAP_CLOSE_IDLE, // also those that are owed nothing
    LAP_CLOSE_ALL,
} lap_close_which;

// Closes connections.
void lap_clients_close(lap_clients *clients, lap_close_which which);

#endif
