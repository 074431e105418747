#include "server/client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"

#define MAX_UNSENT (4 * LAP_MIB)  // of a stream; waiting for its reader would hold up everyone else
#define FIRST_CHANCE_SECONDS 0.25 // for a request to arrive, before its connection may be closed for another

struct lap_client {
    lap_clients *all;
    lap_client *next;
    const lap_libevent *ev;
    struct bufferevent *socket;
    // Closing with input unread would reset the connection and lose the answer, so a client that is leaving
    // has its input discarded until it closes.
    enum { READING, WAITING, STREAMING, SENDING, LEAVING } state;
    bool broken;  // a write has failed
    double since; // when it began to read or to leave, or got the end of its answer
    lap_job *job; // while waiting or streaming
    lap_incoming request;
};

static void drop(lap_client *client) {
    lap_client **link = &client->all->first;
    while (*link != client) link = &(*link)->next;
    *link = client->next;
    client->all->count--;
    if (client->job) lap_queue_abandon(&client->all->service->queue, client->job);
    client->ev->bufferevent_free(client->socket);
    free(client->request.body.items);
    free(client);
}

static void put(lap_client *client, const char *data, size_t size) {
    if (size && !client->broken)
        client->broken = client->ev->bufferevent_write(client->socket, data, size) != 0;
}

static void put_text(lap_client *client, const char *text) {
    put(client, text, strlen(text));
}

static const char *reason_for(int status) {
    switch (status) {
    case LAP_HTTP_OK: return "OK";
    case LAP_HTTP_BAD_REQUEST: return "Bad Request";
    case LAP_HTTP_UNAUTHORIZED: return "Unauthorized\r\nWWW-Authenticate: Bearer";
    case LAP_HTTP_FORBIDDEN: return "Forbidden";
    case LAP_HTTP_NOT_FOUND: return "Not Found";
    case LAP_HTTP_WRONG_METHOD: return "Method Not Allowed";
    case LAP_HTTP_TIMEOUT: return "Request Timeout";
    case LAP_HTTP_LARGE_BODY: return "Content Too Large";
    case LAP_HTTP_LARGE_HEAD: return "Request Header Fields Too Large";
    case LAP_HTTP_UNAVAILABLE: return "Service Unavailable\r\nRetry-After: 1";
    default: return "Internal Server Error";
    }
}

static void put_head(lap_client *client, int status, bool events, size_t length) {
    const lap_incoming *request = &client->request;
    char head[256] = "";
    LAP_APPEND(head, "HTTP/1.1 %d %s\r\nCache-Control: no-store\r\nContent-Type: %s\r\n", status,
               reason_for(status), events ? "text/event-stream; charset=utf-8" : "application/json");
    if (!events) LAP_APPEND(head, "Content-Length: %zu\r\n", length);
    if (events && !request->old) LAP_APPEND(head, "Transfer-Encoding: chunked\r\n");
    if (status == LAP_HTTP_WRONG_METHOD) LAP_APPEND(head, "Allow: %s\r\n", lap_route_methods(request->path));
    LAP_APPEND(head, "%s\r\n", request->closes ? "Connection: close\r\n" : "");
    put_text(client, head);
}

// `text` is NULL if memory has run out.
static void send_json(lap_client *client, int status, const char *text, size_t length) {
    const char *method = client->request.method;
    client->broken |= !text;
    put_head(client, status, false, length);
    if (!method || strcmp(method, "HEAD") != 0) put(client, text, length);
    client->state = SENDING;
}

static void send_events(lap_client *client, const lap_job_output *output) {
    bool chunks = !client->request.old;
    char size[24];
    if (client->state == WAITING) put_head(client, LAP_HTTP_OK, true, 0);
    snprintf(size, sizeof size, "%zx\r\n", output->text.count);
    if (chunks) put_text(client, size);
    put(client, output->text.items, output->text.count);
    if (chunks) put_text(client, output->last ? "\r\n0\r\n\r\n" : "\r\n");
    client->state = output->last ? SENDING : STREAMING;
}

// For a request that has not been read to its end.
static void turn_away(lap_client *client, const lap_refusal *refusal) {
    lap_reply reply;
    if (lap_reply_open(&reply)) {
        lap_print_refusal(&reply.json, refusal);
        lap_reply_close(&reply);
    }
    client->request.closes = true;
    send_json(client, lap_refusal_status(refusal), reply.text, reply.length);
    free(reply.text);
}

static void serve(lap_client *client) {
    lap_reply reply;
    int status = LAP_HTTP_FAILED;
    if (lap_reply_open(&reply)) {
        status = lap_route_serve(client->all->service, &client->request, client, &client->job, &reply.json);
        lap_reply_close(&reply);
    }
    if (client->job)
        client->state = WAITING;
    else
        send_json(client, status, reply.text, reply.length);
    free(reply.text);
}

static lap_status read_some(lap_client *client, struct evbuffer *input, size_t size, lap_refusal *refusal) {
    lap_incoming *request = &client->request;
    bool in_head = request->stage == LAP_STAGE_HEAD;
    const char *data = (const char *)client->ev->evbuffer_pullup(input, -1);
    if (!data) return LAP_NO_MEMORY(&refusal->error);
    size_t taken;
    LAP_TRY(lap_incoming_read(request, data, size, &taken, refusal));
    client->ev->evbuffer_drain(input, taken);
    if (in_head && request->stage != LAP_STAGE_HEAD) {
        LAP_TRY(lap_route_admit(client->all->service, request, refusal));
        if (request->expects_continue) put_text(client, "HTTP/1.1 100 Continue\r\n\r\n");
    }
    if (request->stage == LAP_STAGE_DONE) serve(client);
    return LAP_OK;
}

// Reading goes on while an answer is owed, since that is how a client is seen to leave.
static void on_input(struct bufferevent *socket, void *user) {
    lap_client *client = user;
    struct evbuffer *input = client->ev->bufferevent_get_input(socket);
    lap_refusal refusal = {0};
    size_t size;
    while ((size = client->ev->evbuffer_get_length(input)) && client->state == READING)
        if (read_some(client, input, size, &refusal) != LAP_OK) turn_away(client, &refusal);
    // A client's leaving comes after all that it has sent, so what cannot be kept must be discarded.
    if (client->job && size > LAP_MAX_HEAD + client->all->body_limit) client->request.closes = true;
    if (client->request.closes && client->state != READING)
        client->ev->evbuffer_drain(input, size);
    else if (!client->job && size > LAP_MAX_HEAD)
        client->ev->bufferevent_disable(socket, EV_READ);
}

static void await_request(lap_client *client) {
    free(client->request.body.items);
    client->state = client->request.closes ? LEAVING : READING;
    client->request = (lap_incoming){.body_limit = client->all->body_limit, .closes = client->request.closes};
    client->since = lap_seconds();
    if (client->state == LEAVING) shutdown(client->ev->bufferevent_getfd(client->socket), SHUT_WR);
    client->ev->bufferevent_enable(client->socket, EV_READ);
    on_input(client->socket, client);
}

static void on_all_sent(struct bufferevent *socket, void *user) {
    (void)socket;
    lap_client *client = user;
    if (client->state == SENDING && !client->broken) await_request(client);
}

static void on_end(struct bufferevent *socket, short what, void *user) {
    (void)socket;
    lap_client *client = user;
    bool may_still_read = what == (BEV_EVENT_EOF | BEV_EVENT_READING) && client->state == SENDING;
    if (!may_still_read) drop(client);
}

void lap_clients_add(lap_clients *clients, int socket) {
    const lap_libevent *ev = &clients->ev;
    lap_client *client = calloc(1, sizeof *client);
    struct bufferevent *buffered =
        client ? ev->bufferevent_socket_new(clients->base, socket, BEV_OPT_CLOSE_ON_FREE) : NULL;
    if (!buffered) {
        free(client);
        close(socket);
        return;
    }
    *client = (lap_client){clients, clients->first, ev, .socket = buffered};
    clients->first = client;
    clients->count++;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ev->bufferevent_setcb(buffered, on_input, on_all_sent, on_end, client);
    ev->bufferevent_set_timeouts(buffered, NULL, &(struct timeval){.tv_sec = clients->timeout});
    await_request(client);
}

static void deliver(lap_client *client, const lap_job_output *output) {
    const lap_libevent *ev = client->ev;
    if (output->last) client->job = NULL;
    client->since = lap_seconds();
    if (output->lost || ev->evbuffer_get_length(ev->bufferevent_get_output(client->socket)) > MAX_UNSENT)
        drop(client);
    else if (output->events)
        send_events(client, output);
    else
        send_json(client, output->status, output->text.items, output->text.count);
}

void lap_clients_deliver(lap_clients *clients) {
    for (lap_job_output output; lap_queue_collect(&clients->service->queue, &output); free(output.text.items))
        if (output.client) deliver(output.client, &output);
}

bool lap_clients_make_room(lap_clients *clients) {
    lap_client *oldest = NULL;
    for (lap_client *client = clients->first; client; client = client->next)
        if (!client->job && (!oldest || client->since < oldest->since)) oldest = client;
    if (!oldest || lap_seconds() < oldest->since + FIRST_CHANCE_SECONDS) return false;
    drop(oldest);
    return true;
}

void lap_clients_close(lap_clients *clients, lap_close_which which) {
    double now = lap_seconds();
    for (lap_client *client = clients->first, *next; client; client = next) {
        next = client->next;
        bool idle = client->state == READING || client->state == LEAVING,
             late = idle && now > client->since + clients->timeout;
        if (which == LAP_CLOSE_LATE && late && client->request.head_bytes) {
            lap_refusal refusal = {0};
            (void)LAP_REFUSE(&refusal, LAP_HTTP_TIMEOUT, "the request did not arrive within %d s",
                             clients->timeout);
            turn_away(client, &refusal);
        } else if (late || client->broken || which == LAP_CLOSE_ALL || (which == LAP_CLOSE_IDLE && idle)) {
            drop(client);
        }
    }
}
