/*
 * Simulated connections, which lose, duplicate and delay frames. This file replaces
 * broker/net/listener.c at the broker's end, and at the other end the ZeroMQ functions that
 * proto/net/connection.c calls.
 */
#include <string.h>

#include "tests/simulation/world.h"

struct frame {
    struct frame *next;
    int64_t arrives_us;
    size_t len;
    uint8_t bytes[];
};

struct wire {
    struct actor *client;
    struct route route;
    struct frame *up, *down;
    bool client_has_closed, broker_has_closed;
    int64_t close_is_seen_us; /* when the end that is still open notices the close */
};

struct socket {
    struct wire *wire;
    struct socket *monitored;
    uint8_t key[KEY_BYTES];
};

static VEC(struct wire *) wires;
static uint32_t wires_made;
static struct socket *last_dealer;

static void frames_free(struct frame **list)
{
    while (*list) {
        struct frame *first = *list;

        *list = first->next;
        free(first);
    }
}

static void append(struct frame **list, blob bytes, int64_t arrives_us)
{
    struct frame *frame = xcalloc(1, sizeof(*frame) + bytes.len);

    frame->arrives_us = arrives_us;
    frame->len = bytes.len;
    memcpy(frame->bytes, bytes.data, bytes.len);
    while (*list)
        list = &(*list)->next;
    *list = frame;
}

static bool happens(uint32_t of_a_thousand, const char *event)
{
    if (world.faults_are_over || chance_below(1000) >= of_a_thousand)
        return false;
    count_event(event);
    return true;
}

static void transmit(struct frame **list, blob bytes)
{
    int64_t delay_us =
        chance_us(happens(world.late, "frames delayed") ? 60 * SECOND_US : 20 * MILLISECOND_US);
    /* Bulk frames rely on TCP, which loses or repeats nothing without breaking the connection. */
    bool is_reliable = frame_is_bulk(bytes);

    trace_add(bytes.data, bytes.len);
    check_is_sealed(bytes, "a frame");
    if (is_reliable || !happens(world.lost, "frames lost"))
        append(list, bytes, world.now_us + delay_us);
    if (!is_reliable && happens(world.doubled, "frames doubled"))
        append(list, bytes, world.now_us + delay_us + chance_us(5 * SECOND_US));
}

/* While a connection is cut, its frames are held back and arrive later, as with TCP. */
static int64_t arrival_us(const struct wire *wire, const struct frame *frame)
{
    return frame ? MAX(frame->arrives_us,
                       MAX(wire->client->cut_until_us, world.broker_actor.cut_until_us))
                 : NEVER_US;
}

int64_t network_next_us(const struct actor *actor)
{
    int64_t next_us = NEVER_US;

    VEC_EACH (each, wires) {
        const struct wire *wire = *each;
        int64_t at_us = NEVER_US;

        if (actor == &world.broker_actor && !wire->broker_has_closed)
            at_us = arrival_us(wire, wire->up);
        else if (actor == wire->client && !wire->client_has_closed)
            at_us = wire->down ? arrival_us(wire, wire->down) : wire->close_is_seen_us;
        next_us = MIN(next_us, at_us);
    }
    return next_us;
}

static void wire_free(size_t index)
{
    frames_free(&wires.items[index]->up);
    frames_free(&wires.items[index]->down);
    free(wires.items[index]);
    VEC_DROP(wires, index);
}

/*
 * Frees the connections that are finished. Frames that a closed end had sent are still delivered.
 */
static void free_finished(void)
{
    for (size_t i = wires.len; i-- > 0;) {
        const struct wire *wire = wires.items[i];

        if (wire->client_has_closed && (wire->broker_has_closed || !wire->up))
            wire_free(i);
    }
}

void network_drop_broker(bool told)
{
    VEC_EACH (each, wires) {
        struct wire *wire = *each;

        if (wire->broker_has_closed)
            continue;
        wire->broker_has_closed = true;
        wire->close_is_seen_us = told ? world.now_us + chance_us(20 * MILLISECOND_US) : NEVER_US;
    }
    free_finished();
}

void network_free(void)
{
    while (wires.len)
        wire_free(0);
    wires_made = 0;
}

static struct frame *take(const struct wire *wire, struct frame **list)
{
    struct frame *first = *list;

    if (arrival_us(wire, first) > world.now_us)
        return NULL;
    *list = first->next;
    return first;
}

static struct frame *frame_in(const zmq_msg_t *message)
{
    struct frame *frame;

    memcpy(&frame, message, sizeof(struct frame *));
    return frame;
}

static bool fill(zmq_msg_t *message, struct frame *frame)
{
    if (frame) {
        free(frame_in(message));
        memcpy(message, &frame, sizeof(struct frame *));
    }
    return frame != NULL;
}

bool listener_receive(struct listener *listener, struct route *route, zmq_msg_t *frame)
{
    (void)listener;
    free_finished();
    VEC_EACH (wire, wires) {
        if (!(*wire)->broker_has_closed && fill(frame, take(*wire, &(*wire)->up))) {
            *route = (*wire)->route;
            return true;
        }
    }
    return false;
}

bool listener_send(struct listener *listener, const struct route *route, blob frame)
{
    (void)listener;
    VEC_EACH (wire, wires) {
        if ((*wire)->route.fd != route->fd || (*wire)->client_has_closed)
            continue;
        if (actor_acts())
            transmit(&(*wire)->down, frame);
        return true;
    }
    /* The broker may or may not have noticed that the peer is gone. */
    return chance_below(2);
}

void listener_trust(struct listener *listener, const struct route *route)
{
    (void)listener;
    (void)route;
}

/*
 * The linker redirects every call of channel_queue here. Envelopes reject a duplicated frame, so
 * whole messages are duplicated too, to test that handlers take them twice without harm.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
void __real_channel_queue(struct channel *channel, const Message *message);
void __wrap_channel_queue(struct channel *channel, const Message *message);
/* NOLINTEND(bugprone-reserved-identifier) */

void __wrap_channel_queue(struct channel *channel, const Message *message)
{
    unsigned kind = message->body_case;

    __real_channel_queue(channel, message);
    if ((kind == MESSAGE__BODY_ASSIGNMENT || kind == MESSAGE__BODY_STOP ||
         kind == MESSAGE__BODY_OUTCOME || kind == MESSAGE__BODY_ACKNOWLEDGE ||
         kind == MESSAGE__BODY_RECONCILE || kind == MESSAGE__BODY_SUBMIT) &&
        happens(10 * world.doubled, "messages doubled"))
        __real_channel_queue(channel, message);
}

void *zmq_ctx_new(void)
{
    return &wires;
}

int zmq_ctx_term(void *context_)
{
    return context_ ? 0 : -1;
}

const char *zmq_strerror(int errnum_)
{
    return strerror(errnum_);
}

void *zmq_socket(void *context, int type_)
{
    struct socket *socket = xcalloc(1, sizeof(*socket));

    (void)context;
    if (type_ == ZMQ_DEALER)
        last_dealer = socket;
    else
        socket->monitored = last_dealer;
    return socket;
}

int zmq_close(void *s_)
{
    struct socket *socket = s_;

    if (socket->wire) {
        socket->wire->client_has_closed = true;
        if (chance_below(2))
            frames_free(&socket->wire->up);
    }
    free(socket);
    free_finished();
    return 0;
}

int zmq_setsockopt(void *s_, int option_, const void *optval_, size_t optvallen_)
{
    if (option_ == ZMQ_CURVE_PUBLICKEY)
        memcpy(((struct socket *)s_)->key, optval_, optvallen_);
    return 0;
}

int zmq_socket_monitor(void *s_, const char *addr_, int events_)
{
    (void)addr_;
    (void)events_;
    return s_ ? 0 : -1;
}

int zmq_connect(void *s_, const char *addr_)
{
    struct socket *socket = s_;

    (void)addr_;
    if (socket->monitored)
        return 0;

    struct wire *wire = socket->wire = xcalloc(1, sizeof(*wire));

    wire->client = world.current;
    wire->route.fd = (int)++wires_made;
    memcpy(wire->route.transport_key, socket->key, KEY_BYTES);
    wire->broker_has_closed = !world.broker_actor.running;
    wire->close_is_seen_us = wire->broker_has_closed ? world.now_us + MILLISECOND_US : NEVER_US;
    VEC_PUSH(wires, wire);
    return 0;
}

int zmq_send(void *s_, const void *buf_, size_t len_, int flags_)
{
    (void)flags_;
    if (actor_acts())
        transmit(&((struct socket *)s_)->wire->up, blob_of(buf_, len_));
    return (int)len_;
}

int zmq_msg_init_size(zmq_msg_t *msg_, size_t size_)
{
    struct frame *frame = xcalloc(1, sizeof(*frame) + size_);

    frame->len = size_;
    zmq_msg_init(msg_);
    fill(msg_, frame);
    return 0;
}

int zmq_msg_send(zmq_msg_t *msg_, void *s_, int flags_)
{
    return zmq_send(s_, zmq_msg_data(msg_), zmq_msg_size(msg_), flags_);
}

/* The connection calls this only on its monitor socket. */
int zmq_recv(void *s_, void *buf_, size_t len_, int flags_)
{
    const struct wire *wire = ((struct socket *)s_)->monitored->wire;

    (void)flags_;
    if (wire->down || wire->close_is_seen_us > world.now_us)
        return -1;
    *(uint16_t *)buf_ = ZMQ_EVENT_DISCONNECTED;
    return (int)len_;
}

int zmq_msg_init(zmq_msg_t *msg_)
{
    memset(msg_, 0, sizeof(*msg_));
    return 0;
}

int zmq_msg_close(zmq_msg_t *msg_)
{
    free(frame_in(msg_));
    return 0;
}

int zmq_msg_recv(zmq_msg_t *msg_, void *s_, int flags_)
{
    struct wire *wire = ((struct socket *)s_)->wire;

    (void)flags_;
    return fill(msg_, take(wire, &wire->down)) ? 0 : -1;
}

void *zmq_msg_data(zmq_msg_t *msg_)
{
    return frame_in(msg_)->bytes;
}

size_t zmq_msg_size(const zmq_msg_t *msg_)
{
    return frame_in(msg_)->len;
}

int zmq_poll(zmq_pollitem_t *items_, int nitems_, long timeout_)
{
    (void)items_;
    violation("%s would block on %d sockets for %ld ms", world.current->name, nitems_, timeout_);
}
