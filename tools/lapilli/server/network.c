#include "server/network.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "interrupt.h"
#include "pipe.h"

enum {
    MAX_CLIENTS = 512,
    TICK_MICROSECONDS = 100000,
    GRACE_SECONDS = 2, // for the last answers
};

// Failing that, new connections wait in the kernel's backlog until a later tick.
static void make_room(struct evconnlistener *listener, void *user) {
    lap_clients *clients = &((lap_network *)user)->clients;
    if (!lap_clients_make_room(clients)) clients->ev.evconnlistener_disable(listener);
}

static void on_connection(struct evconnlistener *listener, int socket, struct sockaddr *peer, int size,
                          void *user) {
    (void)peer, (void)size;
    lap_network *network = user;
    lap_clients_add(&network->clients, socket);
    if (network->clients.count > MAX_CLIENTS) make_room(listener, network);
}

static void on_wakeup(int wakeup, short what, void *user) {
    (void)what;
    for (char byte; read(wakeup, &byte, 1) > 0;) continue;
    lap_clients_deliver(&((lap_network *)user)->clients);
}

static void on_tick(int none, short what, void *user) {
    (void)none, (void)what;
    lap_network *network = user;
    lap_clients *clients = &network->clients;
    if (!network->stopping && lap_interrupted()) network->stopping = lap_seconds();
    lap_clients_close(clients, network->stopping ? LAP_CLOSE_IDLE : LAP_CLOSE_LATE);
    if (!network->stopping) {
        if (clients->count <= MAX_CLIENTS || lap_clients_make_room(clients))
            clients->ev.evconnlistener_enable(network->listener);
        return;
    }
    clients->ev.evconnlistener_disable(network->listener);
    if (!clients->count || lap_seconds() > network->stopping + GRACE_SECONDS)
        clients->ev.event_base_loopbreak(clients->base);
}

// Gives NULL, or the reason why not.
static const char *bind_to(lap_network *network, const char *host, int port) {
    const lap_libevent *ev = &network->clients.ev;
    const unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE;
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *found;
    int failure = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) return gai_strerror(failure);
    for (const struct addrinfo *a = found; a && !network->listener; a = a->ai_next)
        network->listener = ev->evconnlistener_new_bind(network->clients.base, on_connection, network, flags,
                                                        SOMAXCONN, a->ai_addr, (int)a->ai_addrlen);
    failure = errno;
    freeaddrinfo(found);
    if (!network->listener) return strerror(failure);
    ev->evconnlistener_set_error_cb(network->listener, make_room); // out of descriptors, most likely

    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    if (getsockname(ev->evconnlistener_get_fd(network->listener), (struct sockaddr *)&address, &size) != 0)
        return strerror(errno);
    failure = getnameinfo((struct sockaddr *)&address, size, network->host, sizeof network->host, service,
                          sizeof service, NI_NUMERICHOST | NI_NUMERICSERV);
    network->port = (int)strtol(service, NULL, 10);
    return failure ? gai_strerror(failure) : NULL;
}

lap_status lap_network_listen(lap_network *network, const char *host, int port, lap_error *error) {
    lap_clients *clients = &network->clients;
    const lap_libevent *ev = &clients->ev;
    LAP_TRY(lap_libevent_load(&clients->ev, error));
    clients->base = ev->event_base_new();
    if (!clients->base) return LAP_NO_MEMORY(error);
    network->wakeup = ev->event_new(clients->base, clients->service->queue.wakeup[LAP_READ_END],
                                    EV_READ | EV_PERSIST, on_wakeup, network);
    network->tick = ev->event_new(clients->base, -1, EV_PERSIST, on_tick, network);
    if (!network->wakeup || !network->tick || ev->event_add(network->wakeup, NULL) != 0 ||
        ev->event_add(network->tick, &(struct timeval){.tv_usec = TICK_MICROSECONDS}) != 0)
        return LAP_NO_MEMORY(error);
    const char *why = bind_to(network, host, port);
    if (!why) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_IO, "cannot listen on port %d of %s (%s); change --port or --host", port,
                    host, why);
}

static void *run_loop(void *user) {
    lap_clients *clients = user;
    clients->ev.event_base_dispatch(clients->base);
    lap_clients_close(clients, LAP_CLOSE_ALL);
    lap_queue_end(&clients->service->queue);
    return NULL;
}

lap_status lap_network_start(lap_network *network, lap_error *error) {
    network->running = pthread_create(&network->thread, NULL, run_loop, &network->clients) == 0;
    return network->running ? LAP_OK : LAP_FAIL(error, LAP_ERROR_MEMORY, "cannot start the server's thread");
}

void lap_network_close(lap_network *network) {
    const lap_libevent *ev = &network->clients.ev;
    if (network->running) pthread_join(network->thread, NULL);
    if (network->listener) ev->evconnlistener_free(network->listener);
    if (network->wakeup) ev->event_free(network->wakeup);
    if (network->tick) ev->event_free(network->tick);
    if (network->clients.base) ev->event_base_free(network->clients.base);
}
