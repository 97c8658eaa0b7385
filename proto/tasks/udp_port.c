#include "proto/tasks/udp_port.h"

#include <sodium.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

/* A node waits longer than a client, since a client's program may not poll for a while. */
#define CLIENT_PATIENCE_US (3 * SECOND_US)
#define NODE_PATIENCE_US (60 * SECOND_US)
/*
 * With AF_XDP, the kernel's socket is read at each pass only for this long after its last datagram.
 */
#define KERNEL_WATCH_US (10 * MILLISECOND_US)
enum {
    BATCH = 32
};

struct batch {
    struct mmsghdr heads[BATCH];
    struct iovec parts[BATCH];
    struct sockaddr_in addresses[BATCH];
    uint8_t bytes[BATCH][DATAGRAM_MOST_BYTES + 1];
    unsigned count;
};

struct udp_stream {
    struct task_stream stream;
    struct udp_port *port;
    struct reliable_udp *connection;
    struct sockaddr_in peers[PORT_MOST_ADDRESSES]; /* only one, once the peer has answered */
    size_t peer_count;
    struct xdp_route route;
    bool has_route;
};

static struct batch *batch_new(void)
{
    struct batch *batch = xcalloc(1, sizeof(*batch));

    for (int i = 0; i < BATCH; i++) {
        batch->parts[i] = (struct iovec){batch->bytes[i], sizeof(batch->bytes[i])};
        batch->heads[i].msg_hdr = (struct msghdr){.msg_name = &batch->addresses[i],
                                                  .msg_namelen = sizeof(batch->addresses[i]),
                                                  .msg_iov = &batch->parts[i],
                                                  .msg_iovlen = 1};
    }
    return batch;
}

bool udp_port_open(struct udp_port *port, int socket, const char *interface, struct error *error)
{
    struct sockaddr_in own = {0};

    getsockname(socket, (struct sockaddr *)&own, &(socklen_t){sizeof(own)});
    *port = (struct udp_port){{socket, POLLIN}};
    if (interface && !(port->xdp = xdp_open(interface, ntohs(own.sin_port), error))) {
        close(socket);
        return false;
    }
    port->in = batch_new();
    port->out = batch_new();
    return true;
}

void udp_port_close(struct udp_port *port)
{
    if (port->xdp)
        xdp_close(port->xdp);
    close(port->socket.fd);
    free(port->in);
    free(port->out);
    VEC_FREE(port->streams);
}

/* Sends the batch. A datagram that the kernel refuses is treated like one that the network lost. */
static void flush(struct udp_port *port)
{
    for (unsigned done = 0; done < port->out->count;) {
        int sent = sendmmsg(port->socket.fd, port->out->heads + done, port->out->count - done, 0);

        port->counts.kernel_sent += (unsigned)MAX(sent, 0);
        done += (unsigned)MAX(sent, 1);
    }
    port->out->count = 0;
    if (port->xdp)
        xdp_flush(port->xdp);
}

static void queue_datagram(struct udp_stream *udp_stream, blob sealed)
{
    struct udp_port *port = udp_stream->port;
    struct batch *out = port->out;

    if (udp_stream->has_route) {
        port->counts.xdp_sent += xdp_send(port->xdp, &udp_stream->route, udp_stream->peers, sealed);
        return;
    }
    for (size_t i = 0; i < udp_stream->peer_count; i++) {
        memcpy(out->bytes[out->count], sealed.data, sealed.len);
        out->parts[out->count].iov_len = sealed.len;
        out->addresses[out->count++] = udp_stream->peers[i];
        if (out->count == BATCH)
            flush(port);
    }
}

static void update_stream_state(struct udp_stream *udp_stream)
{
    udp_stream->stream.state = udp_stream->connection->state == RELIABLE_UDP_OPEN ? TASK_STREAM_OPEN
                               : udp_stream->connection->state == RELIABLE_UDP_ENDED
                                   ? TASK_STREAM_PEER_GONE
                                   : TASK_STREAM_BROKEN;
}

bool udp_port_send(struct udp_port *port, int64_t now_us)
{
    uint8_t sealed[DATAGRAM_MOST_BYTES];
    bool has_moved = false;

    VEC_EACH (each, port->streams) {
        struct udp_stream *udp_stream = *each;
        uint64_t before = udp_stream->connection->retransmissions;

        udp_stream->connection->awaits_reply = udp_stream->stream.awaits_reply;
        for (size_t size;
             (size = reliable_udp_next_datagram(udp_stream->connection, sealed, now_us));
             has_moved = true)
            queue_datagram(udp_stream, blob_of(sealed, size));
        port->counts.retransmitted += udp_stream->connection->retransmissions - before;
        update_stream_state(udp_stream);
    }
    if (has_moved)
        flush(port);
    return has_moved;
}

/* The first datagram fixes the peer's address, so a copied one cannot divert the connection. */
static void receive_datagram(void *context, blob sealed, const struct sockaddr_in *sender,
                             const struct xdp_route *route)
{
    struct udp_port *port = context;

    VEC_EACH (each, port->streams) {
        struct udp_stream *udp_stream = *each;
        bool is_first = !udp_stream->connection->has_received;

        if (sealed.len < RELIABLE_UDP_ID_BYTES ||
            memcmp(sealed.data, udp_stream->connection->secret.id, RELIABLE_UDP_ID_BYTES) != 0 ||
            !reliable_udp_receive(udp_stream->connection, sealed, port->now_us))
            continue;
        if (is_first) {
            udp_stream->peers[0] = *sender;
            udp_stream->peer_count = 1;
        }
        if (route && !udp_stream->has_route &&
            sender->sin_addr.s_addr == udp_stream->peers->sin_addr.s_addr) {
            udp_stream->route = *route;
            udp_stream->has_route = true;
        }
        ++*(route ? &port->counts.xdp_received : &port->counts.kernel_received);
        if (!route)
            port->kernel_until_us = port->now_us + KERNEL_WATCH_US;
        update_stream_state(udp_stream);
        return;
    }
    port->counts.refused++;
}

bool udp_port_receive(struct udp_port *port, int64_t now_us)
{
    uint64_t before = port->counts.xdp_received + port->counts.kernel_received;
    struct batch *in = port->in;

    port->now_us = now_us;
    if (port->xdp)
        xdp_receive(port->xdp, receive_datagram, port);
    if (!port->xdp || port->socket.revents || now_us < port->kernel_until_us) {
        int count = recvmmsg(port->socket.fd, in->heads, BATCH, 0, NULL);

        port->socket.revents = 0;
        for (int i = 0; i < count; i++)
            receive_datagram(port, blob_of(in->bytes[i], in->heads[i].msg_len), &in->addresses[i],
                             NULL);
    }
    return port->counts.xdp_received + port->counts.kernel_received > before;
}

int64_t udp_port_watch(struct udp_port *port, struct poller *poller)
{
    int64_t due_us = NEVER_US;

    poller_watch_fd(poller, &port->socket);
    if (port->xdp)
        xdp_watch(port->xdp, poller);
    VEC_EACH (udp_stream, port->streams)
        due_us = MIN(due_us, reliable_udp_deadline_us((*udp_stream)->connection));
    return due_us;
}

struct reliable_udp *udp_port_connection_of(struct task_stream *stream)
{
    return CONTAINER_OF(stream, struct udp_stream, stream)->connection;
}

static size_t udp_stream_read(struct task_stream *stream, void *to, size_t most)
{
    size_t got = reliable_udp_read(udp_port_connection_of(stream), to, most);

    update_stream_state(CONTAINER_OF(stream, struct udp_stream, stream));
    return got;
}

static size_t udp_stream_write(struct task_stream *stream, const void *from, size_t size)
{
    return reliable_udp_write(udp_port_connection_of(stream), from, size);
}

/* A stream has no descriptor of its own. udp_port_watch adds those of the port. */
static int udp_stream_before_sleep(struct task_stream *stream, int wanted)
{
    const struct reliable_udp *connection = udp_port_connection_of(stream);

    return (wanted & POLLIN && reliable_udp_can_read(connection)) ||
                   (wanted & POLLOUT && reliable_udp_can_write(connection)) ||
                   stream->state != TASK_STREAM_OPEN
               ? TASK_STREAM_READY
               : 0;
}

static void udp_stream_after_poll(struct task_stream *stream, int events)
{
    (void)stream;
    (void)events;
}

static void udp_stream_close(struct task_stream *stream)
{
    struct udp_stream *udp_stream = CONTAINER_OF(stream, struct udp_stream, stream);
    struct udp_port *port = udp_stream->port;
    uint8_t sealed[DATAGRAM_MOST_BYTES];

    queue_datagram(udp_stream,
                   blob_of(sealed, reliable_udp_reset_datagram(udp_stream->connection, sealed)));
    flush(port);
    for (size_t i = port->streams.len; i-- > 0;)
        if (port->streams.items[i] == udp_stream)
            VEC_DROP(port->streams, i);
    sodium_memzero(&udp_stream->connection->secret, sizeof(udp_stream->connection->secret));
    free(udp_stream->connection);
    free(udp_stream);
}

static struct udp_stream *udp_stream_new(struct udp_port *port, struct reliable_udp *connection)
{
    static const struct task_stream_kind kind = {udp_stream_read, udp_stream_write,
                                                 udp_stream_before_sleep, udp_stream_after_poll,
                                                 udp_stream_close};
    struct udp_stream *udp_stream = xcalloc(1, sizeof(*udp_stream));

    *udp_stream = (struct udp_stream){{&kind, -1}, port, connection};
    VEC_PUSH(port->streams, udp_stream);
    return udp_stream;
}

struct task_stream *udp_port_dial(struct udp_port *port, const struct reliable_udp_secret *secret,
                                  const struct sockaddr_in *addresses, size_t count)
{
    struct udp_stream *udp_stream =
        udp_stream_new(port, reliable_udp_new(secret, true, CLIENT_PATIENCE_US));

    udp_stream->peer_count = MIN(count, PORT_MOST_ADDRESSES);
    memcpy(udp_stream->peers, addresses, udp_stream->peer_count * sizeof(*addresses));
    return &udp_stream->stream;
}

struct task_stream *udp_port_expect(struct udp_port *port, const struct reliable_udp_secret *secret)
{
    return &udp_stream_new(port, reliable_udp_new(secret, false, NODE_PATIENCE_US))->stream;
}
