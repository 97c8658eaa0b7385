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

struct port {
    struct pollfd socket;
    struct xdp *xdp; /* or NULL */
    VEC(struct berth *) berths;
    struct batch *in, *out;
    int64_t now_us, kernel_until_us;
    struct datagram_counts counts;
};

/* A socket on this address and port, in network order and 0 for any; or -1. */
int port_bind(struct sockaddr_in *address, struct error *error);
/* Takes the socket over, also on failure. `interface` is the one for AF_XDP, or NULL. */
bool port_open(struct port *port, int socket, const char *interface, struct error *error);
/* Its conduits must have been closed. */
void port_close(struct port *port);

/* The client's end. It tries all the addresses, and stays with the first that answers. */
struct conduit *port_dial(struct port *port, const struct flow_secret *secret,
                          const struct sockaddr_in *addresses, size_t count);
/* The node's end. */
struct conduit *port_expect(struct port *port, const struct flow_secret *secret);
struct flow *port_flow_of(struct conduit *conduit);

/* These two return whether a datagram of some flow has moved. */
bool port_receive(struct port *port, int64_t now_us);
bool port_send(struct port *port, int64_t now_us);
/* Returns when port_send is next due. */
int64_t port_watch(struct port *port, struct poller *poller);
