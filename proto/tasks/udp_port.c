#include "proto/tasks/udp_port.h"

#include <sodium.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

/* A node waits longer, since a client's program may be away from its flows for a while. */
#define CLIENT_PATIENCE_US (3 * SECOND_US)
#define NODE_PATIENCE_US (60 * SECOND_US)
/* Beside AF_XDP, the kernel's socket is polled only for this long after it last had something. */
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

struct berth {
    struct task_stream stream;
    struct udp_port *port;
    struct reliable_udp *connection;
    struct sockaddr_in peers[PORT_MOST_ADDRESSES]; /* one, once it has been heard */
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

/* One that the kernel refuses is as good as lost on the way. */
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

static void post(struct berth *berth, blob sealed)
{
    struct udp_port *port = berth->port;
    struct batch *out = port->out;

    if (berth->has_route) {
        port->counts.xdp_sent += xdp_send(port->xdp, &berth->route, berth->peers, sealed);
        return;
    }
    for (size_t i = 0; i < berth->peer_count; i++) {
        memcpy(out->bytes[out->count], sealed.data, sealed.len);
        out->parts[out->count].iov_len = sealed.len;
        out->addresses[out->count++] = berth->peers[i];
        if (out->count == BATCH)
            flush(port);
    }
}

static void take_state(struct berth *berth)
{
    berth->stream.state = berth->connection->state == RELIABLE_UDP_OPEN    ? TASK_STREAM_OPEN
                          : berth->connection->state == RELIABLE_UDP_ENDED ? TASK_STREAM_PEER_GONE
                                                                           : TASK_STREAM_BROKEN;
}

bool udp_port_send(struct udp_port *port, int64_t now_us)
{
    uint8_t sealed[DATAGRAM_MOST_BYTES];
    bool has_moved = false;

    VEC_EACH (each, port->streams) {
        struct berth *berth = *each;
        uint64_t before = berth->connection->retransmissions;

        berth->connection->awaits_reply = berth->stream.awaits_reply;
        for (size_t size; (size = reliable_udp_next_datagram(berth->connection, sealed, now_us));
             has_moved = true)
            post(berth, blob_of(sealed, size));
        port->counts.retransmitted += berth->connection->retransmissions - before;
        take_state(berth);
    }
    if (has_moved)
        flush(port);
    return has_moved;
}

/* The first datagram fixes the peer, so that one copied from the wire cannot divert a flow. */
static void hear(void *context, blob sealed, const struct sockaddr_in *sender,
                 const struct xdp_route *route)
{
    struct udp_port *port = context;

    VEC_EACH (each, port->streams) {
        struct berth *berth = *each;
        bool is_first = !berth->connection->has_received;

        if (sealed.len < RELIABLE_UDP_ID_BYTES ||
            memcmp(sealed.data, berth->connection->secret.id, RELIABLE_UDP_ID_BYTES) != 0 ||
            !reliable_udp_receive(berth->connection, sealed, port->now_us))
            continue;
        if (is_first) {
            berth->peers[0] = *sender;
            berth->peer_count = 1;
        }
        if (route && !berth->has_route &&
            sender->sin_addr.s_addr == berth->peers->sin_addr.s_addr) {
            berth->route = *route;
            berth->has_route = true;
        }
        ++*(route ? &port->counts.xdp_received : &port->counts.kernel_received);
        if (!route)
            port->kernel_until_us = port->now_us + KERNEL_WATCH_US;
        take_state(berth);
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
        xdp_receive(port->xdp, hear, port);
    if (!port->xdp || port->socket.revents || now_us < port->kernel_until_us) {
        int count = recvmmsg(port->socket.fd, in->heads, BATCH, 0, NULL);

        port->socket.revents = 0;
        for (int i = 0; i < count; i++)
            hear(port, blob_of(in->bytes[i], in->heads[i].msg_len), &in->addresses[i], NULL);
    }
    return port->counts.xdp_received + port->counts.kernel_received > before;
}

int64_t udp_port_watch(struct udp_port *port, struct poller *poller)
{
    int64_t due_us = NEVER_US;

    poller_watch_fd(poller, &port->socket);
    if (port->xdp)
        xdp_watch(port->xdp, poller);
    VEC_EACH (berth, port->streams)
        due_us = MIN(due_us, reliable_udp_deadline_us((*berth)->connection));
    return due_us;
}

struct reliable_udp *udp_port_connection_of(struct task_stream *stream)
{
    return CONTAINER_OF(stream, struct berth, stream)->connection;
}

static size_t berth_read(struct task_stream *stream, void *to, size_t most)
{
    size_t got = reliable_udp_read(udp_port_connection_of(stream), to, most);

    take_state(CONTAINER_OF(stream, struct berth, stream));
    return got;
}

static size_t berth_write(struct task_stream *stream, const void *from, size_t size)
{
    return reliable_udp_write(udp_port_connection_of(stream), from, size);
}

/* The port's descriptors stand for all of its flows. */
static int berth_doze(struct task_stream *stream, int wishes)
{
    const struct reliable_udp *connection = udp_port_connection_of(stream);

    return (wishes & POLLIN && reliable_udp_can_read(connection)) ||
                   (wishes & POLLOUT && reliable_udp_can_write(connection)) ||
                   stream->state != TASK_STREAM_OPEN
               ? TASK_STREAM_READY
               : 0;
}

static void berth_wake(struct task_stream *stream, int events)
{
    (void)stream;
    (void)events;
}

static void berth_close(struct task_stream *stream)
{
    struct berth *berth = CONTAINER_OF(stream, struct berth, stream);
    struct udp_port *port = berth->port;
    uint8_t sealed[DATAGRAM_MOST_BYTES];

    post(berth, blob_of(sealed, reliable_udp_reset_datagram(berth->connection, sealed)));
    flush(port);
    for (size_t i = port->streams.len; i-- > 0;)
        if (port->streams.items[i] == berth)
            VEC_DROP(port->streams, i);
    sodium_memzero(&berth->connection->secret, sizeof(berth->connection->secret));
    free(berth->connection);
    free(berth);
}

static struct berth *berth_new(struct udp_port *port, struct reliable_udp *connection)
{
    static const struct task_stream_kind kind = {berth_read, berth_write, berth_doze, berth_wake,
                                                 berth_close};
    struct berth *berth = xcalloc(1, sizeof(*berth));

    *berth = (struct berth){{&kind, -1}, port, connection};
    VEC_PUSH(port->streams, berth);
    return berth;
}

struct task_stream *udp_port_dial(struct udp_port *port, const struct reliable_udp_secret *secret,
                                  const struct sockaddr_in *addresses, size_t count)
{
    struct berth *berth = berth_new(port, reliable_udp_new(secret, true, CLIENT_PATIENCE_US));

    berth->peer_count = MIN(count, PORT_MOST_ADDRESSES);
    memcpy(berth->peers, addresses, berth->peer_count * sizeof(*addresses));
    return &berth->stream;
}

struct task_stream *udp_port_expect(struct udp_port *port, const struct reliable_udp_secret *secret)
{
    return &berth_new(port, reliable_udp_new(secret, false, NODE_PATIENCE_US))->stream;
}
