/*
 * A UDP port that carries flows, each of which is a conduit. With AF_XDP it still hears the
 * kernel's socket, and answers each peer the way that peer's datagrams came.
 */
#pragma once

#include "proto/tasks/reliable_udp.h"
#include "proto/tasks/xdp.h"

enum {
    PORT_MOST_ADDRESSES = 8
};

struct datagram_counts {
    uint64_t xdp_received, xdp_sent, kernel_received, kernel_sent, refused, retransmitted;
};

struct udp_port {
    struct pollfd socket;
    struct xdp *xdp; /* or NULL */
    VEC(struct berth *) streams;
    struct batch *in, *out;
    int64_t now_us, kernel_until_us;
    struct datagram_counts counts;
};

/* A socket on this address and port, in network order and 0 for any; or -1. */
int udp_port_bind(struct sockaddr_in *address, struct error *error);
/* Takes the socket over, also on failure. `interface` is the one for AF_XDP, or NULL. */
bool udp_port_open(struct udp_port *port, int socket, const char *interface, struct error *error);
/* Its conduits must have been closed. */
void udp_port_close(struct udp_port *port);

/* The client's end. It tries all the addresses, and stays with the first that answers. */
struct task_stream *udp_port_dial(struct udp_port *port, const struct reliable_udp_secret *secret,
                                  const struct sockaddr_in *addresses, size_t count);
/* The node's end. */
struct task_stream *udp_port_expect(struct udp_port *port,
                                    const struct reliable_udp_secret *secret);
struct reliable_udp *udp_port_connection_of(struct task_stream *stream);

/* These two return whether a datagram of some flow has moved. */
bool udp_port_receive(struct udp_port *port, int64_t now_us);
bool udp_port_send(struct udp_port *port, int64_t now_us);
/* Returns when udp_port_send is next due. */
int64_t udp_port_watch(struct udp_port *port, struct poller *poller);
