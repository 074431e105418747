// libevent's core. It is loaded when a server starts, so the program runs without it.
#ifndef LAP_CLI_SERVER_LIBEVENT_H
#define LAP_CLI_SERVER_LIBEVENT_H

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>

#include "base/error.h"

// clang-format off
#define LAP_LIBEVENT_FUNCTIONS(X)                                                                        \
    X(event_base_new) X(event_base_free) X(event_base_dispatch) X(event_base_loopbreak)                  \
    X(event_new) X(event_free) X(event_add)                                                              \
    X(evconnlistener_new_bind) X(evconnlistener_free) X(evconnlistener_get_fd) X(evconnlistener_enable)  \
    X(evconnlistener_disable) X(evconnlistener_set_error_cb)                                             \
    X(bufferevent_socket_new) X(bufferevent_free) X(bufferevent_setcb) X(bufferevent_set_timeouts)       \
    X(bufferevent_enable) X(bufferevent_disable) X(bufferevent_getfd) X(bufferevent_write)               \
    X(bufferevent_get_input) X(bufferevent_get_output)                                                   \
    X(evbuffer_get_length) X(evbuffer_pullup) X(evbuffer_drain)
// clang-format on

typedef struct lap_libevent {
#define DECLARE(name) __typeof__(name) *(name);
    LAP_LIBEVENT_FUNCTIONS(DECLARE)
#undef DECLARE
} lap_libevent;

lap_status lap_libevent_load(lap_libevent *libevent, lap_error *error);

#endif
