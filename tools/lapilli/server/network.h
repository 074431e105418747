// The listening socket, and the thread that runs the event loop.
#ifndef LAP_CLI_SERVER_NETWORK_H
#define LAP_CLI_SERVER_NETWORK_H

#include <netinet/in.h>

#include "server/client.h"

// Starts zeroed, but for the settings in `clients`.
typedef struct lap_network {
    lap_clients clients;
    char host[INET6_ADDRSTRLEN]; // the address that it got
    int port;
    struct evconnlistener *listener;
    struct event *wakeup, *tick;
    double stopping; // since when, or 0
    pthread_t thread;
    bool running;
} lap_network;

// Connections wait from here until the start. Close the network whether or not this succeeds.
lap_status lap_network_listen(lap_network *network, const char *host, int port, lap_error *error);
// The thread runs until a signal has come and the last answers are out, and then ends the queue.
lap_status lap_network_start(lap_network *network, lap_error *error);
void lap_network_close(lap_network *network);

#endif
