#include "proto/net/connection.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/address.h"
#include "base/os/process.h"

#define GREETING_TIMEOUT_US (5 * SECOND_US)
/* The broker may be busy with a large submission for longer than a few fast heartbeats. */
#define LEAST_SILENCE_US (5 * SECOND_US)
#define FIRST_RETRY_US (50 * MILLISECOND_US)
#define LONGEST_RETRY_US (3 * SECOND_US)
enum {
    PARTING_MS = 200,
    MOST_UNSENT_FRAMES = 4096
};

void connection_init(struct connection *link, const struct keys *keys, const Grid *grid)
{
    *link = (struct connection){.keys = keys, .grid = grid, .context = zmq_ctx_new()};
    if (!link->context)
        die("cannot start ZeroMQ: %s", zmq_strerror(errno));
}

static void set_number(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof(value));
}

static void link_close(struct connection *link, int linger_ms)
{
    if (link->socket) {
        zmq_socket_monitor(link->socket, NULL, 0);
        set_number(link->socket, ZMQ_LINGER, linger_ms);
        zmq_close(link->socket);
        zmq_close(link->monitor);
    }
    link->socket = link->monitor = NULL;
    link->state = CONNECTION_DOWN;
    link->has_sent_goodbye = link->has_heard_goodbye = false;
    channel_free(&link->channel);
}

void connection_break(struct connection *link, const char *cause)
{
    error_set(&link->failure, "%s the broker at %s: %s",
              link->state == CONNECTION_UP ? "lost" : "cannot reach", link->grid->address, cause);
    link_close(link, 0);
}

static void link_reject(struct connection *link, const char *cause)
{
    error_set(&link->failure, "the broker at %s %s", link->grid->address, cause);
    link->rejected = true;
    link_close(link, 0);
}

void connection_say_goodbye(struct connection *link)
{
    connection_send(link, EMPTY_MESSAGE(GOODBYE, goodbye));
    link->has_sent_goodbye = true;
}

/* Ending ZeroMQ's threads in order would take a tenth of a short command's time. */
void connection_abandon(struct connection *link)
{
    channel_free(&link->channel);
}

void connection_close(struct connection *link)
{
    if (link->state == CONNECTION_UP) {
        connection_say_goodbye(link);
        connection_flush(link);
    }
    link_close(link, link->state == CONNECTION_UP ? PARTING_MS : 0);
}

void connection_free(struct connection *link)
{
    link_close(link, link->state == CONNECTION_UP ? PARTING_MS : 0);
    while (link->context && zmq_ctx_term(link->context) != 0 && errno == EINTR)
        continue;
    link->context = NULL;
}

static bool open_sockets(struct connection *link, const struct address *numeric)
{
    int64_t most_bytes = FRAME_MOST_BYTES;
    char endpoint[320], watch[64];
    /* The first socket starts ZeroMQ's threads, which block signals only once they run. */
    sigset_t before = signals_block_all();
    void *socket = link->socket = zmq_socket(link->context, ZMQ_DEALER);

    signals_restore(&before);
    link->monitor = zmq_socket(link->context, ZMQ_PAIR);
    if (!socket || !link->monitor)
        die("cannot open a socket: %s", zmq_strerror(errno));
    set_number(link->monitor, ZMQ_LINGER, 0);
    /* Set now: a broken connection ends with the linger of that moment, by default never. */
    set_number(socket, ZMQ_LINGER, 0);
    set_number(socket, ZMQ_RECONNECT_IVL, -1);
    set_number(socket, ZMQ_SNDHWM, MOST_UNSENT_FRAMES);
    set_number(socket, ZMQ_IPV6, strchr(numeric->host, ':') != NULL);
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &most_bytes, sizeof(most_bytes));
    snprintf(endpoint, sizeof(endpoint), "tcp://%s", address_format(numeric).text);
    snprintf(watch, sizeof(watch), "inproc://link-%p-%u", (void *)link, link->dials);
    return zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, link->grid->broker_transport_key.data,
                          KEY_BYTES) == 0 &&
           zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, link->keys->transport_public, KEY_BYTES) ==
               0 &&
           zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, link->keys->transport_secret, KEY_BYTES) ==
               0 &&
           zmq_socket_monitor(socket, watch,
                              ZMQ_EVENT_CLOSED | ZMQ_EVENT_DISCONNECTED |
                                  ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) == 0 &&
           zmq_connect(link->monitor, watch) == 0 && zmq_connect(socket, endpoint) == 0;
}

void connection_dial(struct connection *link)
{
    struct address address, numeric;
    struct error error;

    link_close(link, 0);
    link->rejected = false;
    if (!address_parse(link->grid->address, &address, &error) ||
        !address_resolve(&address, link->dials++, &numeric, &error)) {
        connection_break(link, error.text);
        return;
    }
    if (!open_sockets(link, &numeric)) {
        connection_break(link, zmq_strerror(errno));
        return;
    }
    link->state = CONNECTION_GREETING;
    link->heard_us = clock_steady_us();
    channel_init(&link->channel, link->keys, link->grid->broker_key.data);
    connection_send(link, EMPTY_MESSAGE(HELLO, hello));
    connection_flush(link);
}

int64_t connection_plan_redial(struct connection *link)
{
    link->retry_us = link->retry_us ? MIN(2 * link->retry_us, LONGEST_RETRY_US) : FIRST_RETRY_US;
    /* At random, so that a grid's workers do not all come back at once. */
    return clock_steady_us() + link->retry_us / 2 +
           randombytes_uniform((uint32_t)(link->retry_us / 2));
}

void connection_send(struct connection *link, const Message *message)
{
    if (link->state != CONNECTION_DOWN)
        channel_queue(&link->channel, message);
}

void connection_send_bulk(struct connection *link, blob head, blob body)
{
    zmq_msg_t frame;

    if (link->state != CONNECTION_UP)
        return;
    if (zmq_msg_init_size(&frame, BULK_PREFIX_BYTES + head.len + body.len) != 0)
        die("out of memory");

    uint8_t *at = mempcpy(zmq_msg_data(&frame), BULK_PREFIX, BULK_PREFIX_BYTES);

    memcpy(at, head.data, head.len);
    if (body.len)
        memcpy(at + head.len, body.data, body.len);
    if (zmq_msg_send(&frame, link->socket, ZMQ_DONTWAIT) < 0)
        connection_break(link, "the connection closed");
    zmq_msg_close(&frame);
}

static int64_t next_heartbeat_us(const struct connection *link)
{
    return link->state == CONNECTION_UP && !link->has_sent_goodbye
               ? link->spoke_us + link->heartbeat_us
               : NEVER_US;
}

bool connection_heartbeat_is_due(const struct connection *link)
{
    return clock_steady_us() >= next_heartbeat_us(link);
}

void connection_flush(struct connection *link)
{
    Heartbeat heartbeat = HEARTBEAT__INIT;
    bool beats = connection_heartbeat_is_due(link);
    struct buffer frame;

    heartbeat.sent_us = clock_steady_us();
    if (beats)
        connection_send(link, MESSAGE_OF(HEARTBEAT, heartbeat, &heartbeat));
    /* Only heartbeats are sure to be answered, so other traffic does not put the next one off. */
    if (beats || link->state != CONNECTION_UP)
        link->spoke_us = heartbeat.sent_us;

    while (link->state != CONNECTION_DOWN && channel_sign_frame(&link->channel, &frame)) {
        if (zmq_send(link->socket, frame.data, frame.len, ZMQ_DONTWAIT) < 0)
            connection_break(link, link->state == CONNECTION_UP ? "the connection closed"
                                                                : "nothing answers");
        buffer_free(&frame);
    }
}

int connection_poll_items(const struct connection *link, zmq_pollitem_t *items)
{
    items[0] = (zmq_pollitem_t){.socket = link->socket, .events = ZMQ_POLLIN};
    items[1] = (zmq_pollitem_t){.socket = link->monitor, .events = ZMQ_POLLIN};
    return link->state == CONNECTION_DOWN ? 0 : CONNECTION_POLL_ITEMS;
}

static int64_t silence_deadline_us(const struct connection *link)
{
    if (link->state == CONNECTION_GREETING)
        return link->heard_us + GREETING_TIMEOUT_US;
    return link->heard_us + MAX(HEARTBEATS_BEFORE_SILENCE * link->heartbeat_us, LEAST_SILENCE_US);
}

int64_t connection_deadline_us(const struct connection *link)
{
    return link->state == CONNECTION_DOWN ? NEVER_US
                                          : MIN(silence_deadline_us(link), next_heartbeat_us(link));
}

static void notice_breaks(struct connection *link)
{
    uint16_t event;

    if (zmq_recv(link->monitor, &event, sizeof(event), ZMQ_DONTWAIT) < 0) {
        if (clock_steady_us() >= silence_deadline_us(link))
            connection_break(link, "it does not answer");
    } else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
        link_reject(link, "does not know this key; ask an operator for a new token");
    } else if (event == ZMQ_EVENT_CLOSED) {
        connection_break(link, "nothing answers");
    } else {
        connection_break(link, link->state == CONNECTION_UP
                                   ? "the connection closed"
                                   : "it hung up, and may be another grid's");
    }
}

static Batch *accept_bulk(struct connection *link, blob frame)
{
    static Batch none = BATCH__INIT;

    link->heard_us = clock_steady_us();
    link->take_bulk(link->bulk_context, bulk_payload(frame));
    return &none;
}

static Batch *accept_frame(struct connection *link, struct arena *arena, blob frame)
{
    if (link->take_bulk && link->state == CONNECTION_UP && frame_is_bulk(frame))
        return accept_bulk(link, frame);

    struct error error;
    Batch *batch = channel_verify_frame(&link->channel, arena, frame, &error);

    if (frame_version(frame) != PROTOCOL_VERSION) {
        error_set(&error, "cannot be used: %s", error.text);
        link_reject(link, error.text);
    } else if (frame.len == FRAME_PREFIX_BYTES) {
        connection_break(link, "it ended the conversation");
    } else if (!batch) {
        connection_break(link, error.text);
    } else if (link->state == CONNECTION_GREETING) {
        if (batch->n_messages && batch->messages[0]->body_case == MESSAGE__BODY_REFUSAL) {
            error_set(&error, "refuses: %s", batch->messages[0]->refusal->text);
            link->is_revoked = batch->messages[0]->refusal->is_revoked;
            link_reject(link, error.text);
            return NULL;
        }
        if (!batch->n_messages || batch->messages[0]->body_case != MESSAGE__BODY_WELCOME) {
            connection_break(link, "it did not answer the hello");
            return NULL;
        }
        link->heartbeat_us = MAX(batch->messages[0]->welcome->heartbeat_ms, 100) * MILLISECOND_US;
        link->state = CONNECTION_UP;
    }
    link->heard_us = clock_steady_us();
    return batch;
}

Batch *connection_receive(struct connection *link, struct arena *arena)
{
    Batch *batch = NULL;
    zmq_msg_t frame;

    if (link->state == CONNECTION_DOWN)
        return NULL;
    zmq_msg_init(&frame);
    if (zmq_msg_recv(&frame, link->socket, ZMQ_DONTWAIT) >= 0)
        batch = accept_frame(link, arena, blob_of(zmq_msg_data(&frame), zmq_msg_size(&frame)));
    else
        notice_breaks(link);
    zmq_msg_close(&frame);
    for (size_t i = 0; batch && i < batch->n_messages; i++)
        link->has_heard_goodbye |= batch->messages[i]->body_case == MESSAGE__BODY_GOODBYE;
    return batch;
}

/* A charter goes to every connection of a worker's key. */
static bool comes_unasked(const Message *message)
{
    return message->body_case == MESSAGE__BODY_HEARTBEAT ||
           message->body_case == MESSAGE__BODY_SITE_POLICY;
}

Message *connection_await(struct connection *link, struct arena *arena, int interrupt_fd)
{
    for (connection_flush(link); link->state != CONNECTION_DOWN; connection_flush(link)) {
        zmq_pollitem_t items[CONNECTION_POLL_ITEMS + 1];
        int count = connection_poll_items(link, items);

        items[count] = (zmq_pollitem_t){.fd = interrupt_fd, .events = ZMQ_POLLIN};
        zmq_poll(items, count + (interrupt_fd >= 0),
                 clock_timeout_ms(connection_deadline_us(link)));
        if (items[count].revents)
            return NULL;

        Batch *batch = connection_receive(link, arena);

        for (size_t i = 0; batch && i < batch->n_messages; i++)
            if (!comes_unasked(batch->messages[i]))
                return batch->messages[i];
    }
    return NULL;
}

Welcome *connection_connect(struct connection *link, struct arena *arena)
{
    const Message *first = NULL;

    /* A name often has an address of each family, of which the broker may listen on one. */
    for (int tries = 0; tries < 2 && !first; tries++) {
        int64_t began_us = clock_steady_us();

        if (link->state != CONNECTION_GREETING)
            connection_dial(link);
        first = connection_await(link, arena, -1);
        if (link->rejected || clock_steady_us() - began_us >= GREETING_TIMEOUT_US)
            break;
    }
    return first ? first->welcome : NULL;
}
