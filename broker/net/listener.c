#include "broker/net/listener.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/db/members.h"

/* This is a draft option. Debian's libzmq has it, but its header does not define the name. */
enum {
    OPTION_ZAP_ENFORCE_DOMAIN = 93
};
enum {
    LISTEN_BACKLOG = 4096,
    MOST_QUEUED_FROM_PEER = 16,
    HANDSHAKE_MS = 10000,
    MOST_QUEUED_TO_PEER = 4096,
    LINGER_MS = 200
};
enum {
    ZAP_VERSION,
    ZAP_ID,
    ZAP_DOMAIN,
    ZAP_ADDRESS,
    ZAP_ROUTE,
    ZAP_MECHANISM,
    ZAP_KEY,
    ZAP_PARTS
};

static bool set_number(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof(value)) == 0;
}

static bool secure(struct listener *listener, const struct keys *keys)
{
    int64_t most_bytes = FRAME_MOST_BYTES;
    void *router = listener->router;

    /*
     * Without this option, a missing ZAP handler would admit everyone. It may be unknown to the
     * library, which is harmless, since the handler is bound before the port.
     */
    set_number(router, OPTION_ZAP_ENFORCE_DOMAIN, 1);
    return zmq_bind(listener->zap, "inproc://zeromq.zap.01") == 0 &&
           zmq_setsockopt(router, ZMQ_ZAP_DOMAIN, "gpool", strlen("gpool")) == 0 &&
           set_number(router, ZMQ_CURVE_SERVER, 1) &&
           zmq_setsockopt(router, ZMQ_CURVE_SECRETKEY, keys->transport_secret, KEY_BYTES) == 0 &&
           zmq_setsockopt(router, ZMQ_MAXMSGSIZE, &most_bytes, sizeof(most_bytes)) == 0 &&
           set_number(router, ZMQ_ROUTER_MANDATORY, 1) &&
           set_number(router, ZMQ_BACKLOG, LISTEN_BACKLOG) &&
           set_number(router, ZMQ_HANDSHAKE_IVL, HANDSHAKE_MS) &&
           set_number(router, ZMQ_RCVHWM, MOST_QUEUED_FROM_PEER) &&
           set_number(router, ZMQ_SNDHWM, MOST_QUEUED_TO_PEER);
}

bool listener_open(struct listener *listener, const struct keys *keys, struct address *address,
                   struct error *error)
{
    struct address numeric;
    char endpoint[320];
    size_t size = sizeof(endpoint);

    buffer_limits_prepare(&listener->buffer_limits);
    listener->context = zmq_ctx_new();
    listener->zap = zmq_socket(listener->context, ZMQ_REP);
    listener->router = zmq_socket(listener->context, ZMQ_ROUTER);
    if (!set_number(listener->zap, ZMQ_LINGER, 0) ||
        !set_number(listener->router, ZMQ_LINGER, LINGER_MS) || !secure(listener, keys) ||
        !buffer_limits_watch(&listener->buffer_limits, listener->context, listener->router))
        return FAIL(error, "cannot set up ZeroMQ with CURVE: %s", zmq_strerror(errno));
    if (!address_resolve(address, 0, &numeric, error))
        return false;
    set_number(listener->router, ZMQ_IPV6, strchr(numeric.host, ':') != NULL);
    snprintf(endpoint, sizeof(endpoint), "tcp://%s", address_format(&numeric).text);
    if (zmq_bind(listener->router, endpoint) != 0)
        return FAIL(error, "cannot listen on %s: %s; give another --listen",
                    address_format(address).text,
                    errno == ENODEV ? "this machine has no such address" : zmq_strerror(errno));
    zmq_getsockopt(listener->router, ZMQ_LAST_ENDPOINT, endpoint, &size);
    address->port = (uint32_t)strtoul(strrchr(endpoint, ':') + 1, NULL, 10);
    return true;
}

void listener_close(struct listener *listener)
{
    if (!listener->context)
        return;
    buffer_limits_close(&listener->buffer_limits, listener->router);
    zmq_close(listener->router);
    zmq_close(listener->zap);
    zmq_ctx_term(listener->context);
}

static bool has_more(void *socket)
{
    int more = 0;
    size_t size = sizeof(more);

    return zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &size) == 0 && more;
}

static void discard_rest(void *socket)
{
    char none;

    while (has_more(socket))
        zmq_recv(socket, &none, 0, 0);
}

/* Answers one ZAP request. Returns false if none was waiting. */
static bool admit_one(struct listener *listener, struct store *store)
{
    void *zap = listener->zap;
    char parts[ZAP_PARTS][64] = {0}, user_id[2 * KEY_BYTES + 1];
    int sizes[ZAP_PARTS] = {0};
    struct arena arena = {0};

    for (int i = 0; i < ZAP_PARTS && (i == 0 || has_more(zap)); i++)
        if ((sizes[i] = zmq_recv(zap, parts[i], sizeof(parts[i]) - 1, ZMQ_DONTWAIT)) < 0)
            return false;
    discard_rest(zap);
    /* The connection must be on record before its first message is counted. */
    buffer_limits_update(&listener->buffer_limits);

    const uint8_t *key = (const uint8_t *)parts[ZAP_KEY];
    bool known = strcmp(parts[ZAP_MECHANISM], "CURVE") == 0 && sizes[ZAP_KEY] == KEY_BYTES &&
                 (memcmp(key, listener->job_connection_key, KEY_BYTES) == 0 ||
                  member_by_transport_key(store, &arena, key));
    const char *reply[] = {"1.0", parts[ZAP_ID], known ? "200" : "400", "", user_id, ""};

    arena_free(&arena);
    sodium_bin2hex(user_id, sizeof(user_id), key, KEY_BYTES);
    if (!known && log_quota_take(&listener->logged_until_us, clock_steady_us()))
        log_line("refused unknown key %s from %s", key_fingerprint(key).text, parts[ZAP_ADDRESS]);
    for (size_t i = 0; i < ARRAY_LEN(reply); i++)
        zmq_send(zap, reply[i], strlen(reply[i]), i + 1 < ARRAY_LEN(reply) ? ZMQ_SNDMORE : 0);
    return true;
}

void listener_wait(struct listener *listener, struct store *store,
                   zmq_pollitem_t own[LISTENER_OWN_ITEMS], int64_t until_us)
{
    zmq_pollitem_t items[] = {
        [LISTENER_OWN_ITEMS] = {.socket = listener->zap, .events = ZMQ_POLLIN},
        {.fd = listener->buffer_limits.alarm_fd, .events = ZMQ_POLLIN},
        {.socket = listener->router, .events = ZMQ_POLLIN}};
    const zmq_pollitem_t *zap = &items[LISTENER_OWN_ITEMS], *alarm = zap + 1;

    memcpy(items, own, LISTENER_OWN_ITEMS * sizeof(*own));
    zmq_poll(items, ARRAY_LEN(items), clock_timeout_ms(until_us));
    for (int count = 0; zap->revents && count < LISTEN_BACKLOG && admit_one(listener, store);
         count++)
        continue;
    if (alarm->revents)
        buffer_limits_enforce(&listener->buffer_limits);
    memcpy(own, items, LISTENER_OWN_ITEMS * sizeof(*own));
}

void listener_trust(struct listener *listener, const struct route *route)
{
    buffer_limits_note_worker(&listener->buffer_limits, route->fd);
}

bool listener_receive(struct listener *listener, struct route *route, zmq_msg_t *frame)
{
    for (;;) {
        *route = (struct route){0};

        int len = zmq_recv(listener->router, route->id, sizeof(route->id), ZMQ_DONTWAIT);

        if (len < 0 || zmq_msg_recv(frame, listener->router, 0) < 0)
            return false;

        const char *user_id = zmq_msg_gets(frame, "User-Id");

        discard_rest(listener->router);
        route->len = (uint8_t)len;
        route->fd = zmq_msg_get(frame, ZMQ_SRCFD);
        buffer_limits_note_read(&listener->buffer_limits, route->fd, zmq_msg_size(frame));
        if (len <= (int)sizeof(route->id) && user_id &&
            sodium_hex2bin(route->transport_key, KEY_BYTES, user_id, strlen(user_id), NULL, NULL,
                           NULL) == 0)
            return true;
    }
}

bool listener_send(struct listener *listener, const struct route *route, blob frame)
{
    bool sent =
        zmq_send(listener->router, route->id, route->len, ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0 &&
        zmq_send(listener->router, frame.data, frame.len, ZMQ_DONTWAIT) >= 0;

    if (sent)
        buffer_limits_note_sent(&listener->buffer_limits, route->fd, frame.len);
    return sent;
}
