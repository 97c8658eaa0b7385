#include "proto/net/connection.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/address.h"
#include "base/os/process.h"
#include "proto/auth/follow.h"

#define GREETING_TIMEOUT_US (5 * SECOND_US)
/* The broker may be busy with a large submission for longer than a few fast heartbeats. */
#define LEAST_SILENCE_US (5 * SECOND_US)
#define FIRST_RETRY_US (50 * MILLISECOND_US)
#define LONGEST_RETRY_US (3 * SECOND_US)
enum {
    CLOSE_LINGER_MS = 200,
    MOST_UNSENT_FRAMES = 4096
};

void connection_init(struct connection *connection, const struct keys *keys, const Grid *grid)
{
    *connection = (struct connection){.keys = keys, .grid = grid, .context = zmq_ctx_new()};
    if (!connection->context)
        die("cannot start ZeroMQ: %s", zmq_strerror(errno));
}

static void set_number(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof(value));
}

static void close_socket(struct connection *connection, int linger_ms)
{
    if (connection->socket) {
        zmq_socket_monitor(connection->socket, NULL, 0);
        set_number(connection->socket, ZMQ_LINGER, linger_ms);
        zmq_close(connection->socket);
        zmq_close(connection->monitor);
    }
    connection->socket = connection->monitor = NULL;
    connection->state = CONNECTION_DOWN;
    connection->has_sent_goodbye = connection->has_received_goodbye = false;
    channel_free(&connection->channel);
}

void connection_break(struct connection *connection, const char *cause)
{
    error_set(&connection->failure, "%s the broker at %s: %s",
              connection->state == CONNECTION_UP ? "lost" : "cannot reach",
              connection->grid->address, cause);
    close_socket(connection, 0);
}

static void fail_as_rejected(struct connection *connection, const char *cause)
{
    error_set(&connection->failure, "the broker at %s %s", connection->grid->address, cause);
    connection->rejected = true;
    close_socket(connection, 0);
}

static void forget_notice(struct connection *connection)
{
    connection->move_notice = NULL;
    arena_free(&connection->notice_arena);
}

void connection_say_goodbye(struct connection *connection)
{
    connection_send(connection, EMPTY_MESSAGE(GOODBYE, goodbye));
    connection->has_sent_goodbye = true;
}

/* Shutting ZeroMQ's threads down cleanly would take a tenth of a short command's time. */
void connection_abandon(struct connection *connection)
{
    channel_free(&connection->channel);
}

void connection_close(struct connection *connection)
{
    if (connection->state == CONNECTION_UP) {
        connection_say_goodbye(connection);
        connection_flush(connection);
    }
    close_socket(connection, connection->state == CONNECTION_UP ? CLOSE_LINGER_MS : 0);
}

void connection_free(struct connection *connection)
{
    close_socket(connection, connection->state == CONNECTION_UP ? CLOSE_LINGER_MS : 0);
    while (connection->context && zmq_ctx_term(connection->context) != 0 && errno == EINTR)
        continue;
    connection->context = NULL;
    forget_notice(connection);
}

static bool open_sockets(struct connection *connection, const struct address *numeric)
{
    int64_t most_bytes = FRAME_MOST_BYTES;
    char endpoint[320], watch[64];
    /* The first socket starts ZeroMQ's threads, which block signals only once they run. */
    sigset_t before = signals_block_all();
    void *socket = connection->socket = zmq_socket(connection->context, ZMQ_DEALER);

    signals_restore(&before);
    connection->monitor = zmq_socket(connection->context, ZMQ_PAIR);
    if (!socket || !connection->monitor)
        die("cannot open a socket: %s", zmq_strerror(errno));
    set_number(connection->monitor, ZMQ_LINGER, 0);
    /*
     * Set this now: a broken connection keeps the linger that it had, which by default is forever.
     */
    set_number(socket, ZMQ_LINGER, 0);
    set_number(socket, ZMQ_RECONNECT_IVL, -1);
    set_number(socket, ZMQ_SNDHWM, MOST_UNSENT_FRAMES);
    set_number(socket, ZMQ_IPV6, strchr(numeric->host, ':') != NULL);
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &most_bytes, sizeof(most_bytes));
    snprintf(endpoint, sizeof(endpoint), "tcp://%s", address_format(numeric).text);
    snprintf(watch, sizeof(watch), "inproc://monitor-%p-%u", (void *)connection, connection->dials);
    return zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, connection->grid->broker_transport_key.data,
                          KEY_BYTES) == 0 &&
           zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, connection->keys->transport_public,
                          KEY_BYTES) == 0 &&
           zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, connection->keys->transport_secret,
                          KEY_BYTES) == 0 &&
           zmq_socket_monitor(socket, watch,
                              ZMQ_EVENT_CLOSED | ZMQ_EVENT_DISCONNECTED |
                                  ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) == 0 &&
           zmq_connect(connection->monitor, watch) == 0 && zmq_connect(socket, endpoint) == 0;
}

void connection_dial(struct connection *connection)
{
    struct address address, numeric;
    struct error error;

    close_socket(connection, 0);
    connection->rejected = false;
    forget_notice(connection);
    if (!address_parse(connection->grid->address, &address, &error) ||
        !address_resolve(&address, connection->dials++, &numeric, &error)) {
        connection_break(connection, error.text);
        return;
    }
    if (!open_sockets(connection, &numeric)) {
        connection_break(connection, zmq_strerror(errno));
        return;
    }
    connection->state = CONNECTION_GREETING;
    connection->received_us = clock_steady_us();
    channel_init(&connection->channel, connection->keys, connection->grid->broker_key.data);
    connection_send(connection, EMPTY_MESSAGE(HELLO, hello));
    connection_flush(connection);
}

int64_t connection_plan_redial(struct connection *connection)
{
    connection->retry_us =
        connection->retry_us ? MIN(2 * connection->retry_us, LONGEST_RETRY_US) : FIRST_RETRY_US;
    /* The delay is random, so that a grid's workers do not all reconnect at once. */
    return clock_steady_us() + connection->retry_us / 2 +
           randombytes_uniform((uint32_t)(connection->retry_us / 2));
}

void connection_send(struct connection *connection, const Message *message)
{
    if (connection->state != CONNECTION_DOWN)
        channel_queue(&connection->channel, message);
}

void connection_send_bulk(struct connection *connection, blob head, blob body)
{
    zmq_msg_t frame;

    if (connection->state != CONNECTION_UP)
        return;
    if (zmq_msg_init_size(&frame, BULK_PREFIX_BYTES + head.len + body.len) != 0)
        die("out of memory");

    uint8_t *at = mempcpy(zmq_msg_data(&frame), BULK_PREFIX, BULK_PREFIX_BYTES);

    memcpy(at, head.data, head.len);
    if (body.len)
        memcpy(at + head.len, body.data, body.len);
    if (zmq_msg_send(&frame, connection->socket, ZMQ_DONTWAIT) < 0)
        connection_break(connection, "the connection closed");
    zmq_msg_close(&frame);
}

static int64_t next_heartbeat_us(const struct connection *connection)
{
    return connection->state == CONNECTION_UP && !connection->has_sent_goodbye
               ? connection->heartbeat_sent_us + connection->heartbeat_us
               : NEVER_US;
}

bool connection_heartbeat_is_due(const struct connection *connection)
{
    return clock_steady_us() >= next_heartbeat_us(connection);
}

void connection_flush(struct connection *connection)
{
    Heartbeat heartbeat = HEARTBEAT__INIT;
    bool beats = connection_heartbeat_is_due(connection);
    struct buffer frame;

    heartbeat.sent_us = clock_steady_us();
    if (beats)
        connection_send(connection, MESSAGE_OF(HEARTBEAT, heartbeat, &heartbeat));
    /* Only heartbeats are sure to get an answer, so other traffic does not delay the next one. */
    if (beats || connection->state != CONNECTION_UP)
        connection->heartbeat_sent_us = heartbeat.sent_us;

    while (connection->state != CONNECTION_DOWN &&
           channel_sign_frame(&connection->channel, &frame)) {
        if (zmq_send(connection->socket, frame.data, frame.len, ZMQ_DONTWAIT) < 0)
            connection_break(connection, connection->state == CONNECTION_UP
                                             ? "the connection closed"
                                             : "nothing answers");
        buffer_free(&frame);
    }
}

int connection_poll_items(const struct connection *connection, zmq_pollitem_t *items)
{
    items[0] = (zmq_pollitem_t){.socket = connection->socket, .events = ZMQ_POLLIN};
    items[1] = (zmq_pollitem_t){.socket = connection->monitor, .events = ZMQ_POLLIN};
    return connection->state == CONNECTION_DOWN ? 0 : CONNECTION_POLL_ITEMS;
}

static int64_t silence_deadline_us(const struct connection *connection)
{
    if (connection->state == CONNECTION_GREETING)
        return connection->received_us + GREETING_TIMEOUT_US;
    return connection->received_us +
           MAX(HEARTBEATS_BEFORE_SILENCE * connection->heartbeat_us, LEAST_SILENCE_US);
}

int64_t connection_deadline_us(const struct connection *connection)
{
    return connection->state == CONNECTION_DOWN
               ? NEVER_US
               : MIN(silence_deadline_us(connection), next_heartbeat_us(connection));
}

static void check_for_break(struct connection *connection)
{
    uint16_t event;

    if (zmq_recv(connection->monitor, &event, sizeof(event), ZMQ_DONTWAIT) < 0) {
        if (clock_steady_us() >= silence_deadline_us(connection))
            connection_break(connection, "it does not answer");
    } else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
        fail_as_rejected(connection, "does not know this key; ask an operator for a new token");
    } else if (event == ZMQ_EVENT_CLOSED) {
        connection_break(connection, "nothing answers");
    } else {
        connection_break(connection, connection->state == CONNECTION_UP
                                         ? "the connection closed"
                                         : "it hung up, and may be another grid's");
    }
}

static Batch *accept_bulk(struct connection *connection, blob frame)
{
    static Batch none = BATCH__INIT;

    connection->received_us = clock_steady_us();
    connection->take_bulk(connection->bulk_context, bulk_payload(frame));
    return &none;
}

static void keep_notice_if_new(struct connection *connection, const MoveNotice *notice)
{
    if (move_is_new_to(connection->grid, notice))
        connection->move_notice = codec_clone(&connection->notice_arena, notice);
}

/* Takes the broker's answer to the hello. Returns whether the connection is up. */
static bool accept_greeting(struct connection *connection, const Batch *batch)
{
    const Message *answer = batch->n_messages ? batch->messages[0] : NULL;
    struct error cause;

    if (answer && answer->body_case == MESSAGE__BODY_REFUSAL) {
        error_set(&cause, "refuses: %s", answer->refusal->text);
        connection->is_revoked = answer->refusal->is_revoked;
        keep_notice_if_new(connection, answer->refusal->move_notice);
        fail_as_rejected(connection, cause.text);
        return false;
    }
    if (!answer || answer->body_case != MESSAGE__BODY_WELCOME) {
        connection_break(connection, "it did not answer the hello");
        return false;
    }
    keep_notice_if_new(connection, answer->welcome->move_notice);
    if (connection->move_notice) {
        fail_as_rejected(connection, "says that the site has moved");
        return false;
    }
    connection->heartbeat_us = MAX(answer->welcome->heartbeat_ms, 100) * MILLISECOND_US;
    connection->state = CONNECTION_UP;
    return true;
}

static Batch *accept_frame(struct connection *connection, struct arena *arena, blob frame)
{
    if (connection->take_bulk && connection->state == CONNECTION_UP && frame_is_bulk(frame))
        return accept_bulk(connection, frame);

    struct error error;
    Batch *batch = channel_verify_frame(&connection->channel, arena, frame, &error);

    if (frame_version(frame) != PROTOCOL_VERSION) {
        error_set(&error, "cannot be used: %s", error.text);
        fail_as_rejected(connection, error.text);
    } else if (frame.len == FRAME_PREFIX_BYTES) {
        connection_break(connection, "it closed the session");
    } else if (!batch) {
        connection_break(connection, error.text);
    } else if (connection->state == CONNECTION_GREETING && !accept_greeting(connection, batch)) {
        return NULL;
    }
    connection->received_us = clock_steady_us();
    return batch;
}

Batch *connection_receive(struct connection *connection, struct arena *arena)
{
    Batch *batch = NULL;
    zmq_msg_t frame;

    if (connection->state == CONNECTION_DOWN)
        return NULL;
    zmq_msg_init(&frame);
    if (zmq_msg_recv(&frame, connection->socket, ZMQ_DONTWAIT) >= 0)
        batch =
            accept_frame(connection, arena, blob_of(zmq_msg_data(&frame), zmq_msg_size(&frame)));
    else
        check_for_break(connection);
    zmq_msg_close(&frame);
    for (size_t i = 0; batch && i < batch->n_messages; i++)
        connection->has_received_goodbye |= batch->messages[i]->body_case == MESSAGE__BODY_GOODBYE;
    return batch;
}

/* The broker sends a new site policy to every connection of a worker's key, without being asked. */
static bool is_unsolicited(const Message *message)
{
    return message->body_case == MESSAGE__BODY_HEARTBEAT ||
           message->body_case == MESSAGE__BODY_SITE_POLICY;
}

Message *connection_await(struct connection *connection, struct arena *arena, int interrupt_fd)
{
    for (connection_flush(connection); connection->state != CONNECTION_DOWN;
         connection_flush(connection)) {
        zmq_pollitem_t items[CONNECTION_POLL_ITEMS + 1];
        int count = connection_poll_items(connection, items);

        items[count] = (zmq_pollitem_t){.fd = interrupt_fd, .events = ZMQ_POLLIN};
        zmq_poll(items, count + (interrupt_fd >= 0),
                 clock_timeout_ms(connection_deadline_us(connection)));
        if (items[count].revents)
            return NULL;

        Batch *batch = connection_receive(connection, arena);

        for (size_t i = 0; batch && i < batch->n_messages; i++)
            if (!is_unsolicited(batch->messages[i]))
                return batch->messages[i];
    }
    return NULL;
}

Welcome *connection_connect(struct connection *connection, struct arena *arena)
{
    const Message *first = NULL;

    /* Try twice: a host often has an IPv4 and an IPv6 address, and the broker may use only one. */
    for (int tries = 0; tries < 2 && !first; tries++) {
        int64_t began_us = clock_steady_us();

        if (connection->state != CONNECTION_GREETING)
            connection_dial(connection);
        first = connection_await(connection, arena, -1);
        if (connection->rejected || clock_steady_us() - began_us >= GREETING_TIMEOUT_US)
            break;
    }
    return first ? first->welcome : NULL;
}
