/*
 * A UDP port that carries reliable UDP connections, each of which is a task stream. With AF_XDP it
 * still reads the kernel's socket too, and answers each peer by the path that its datagrams took.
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
    struct xdp *xdp; /* NULL without AF_XDP */
    VEC(struct udp_stream *) streams;
    struct batch *in, *out;
    int64_t now_us, kernel_until_us;
    struct datagram_counts counts;
};

/* Returns a socket bound to this address, or -1. If the port is 0, it is set to the one chosen. */
int udp_port_bind(struct sockaddr_in *address, struct error *error);
/* Takes over the socket, even on failure. `interface` is where to use AF_XDP, or NULL for none. */
bool udp_port_open(struct udp_port *port, int socket, const char *interface, struct error *error);
/* Close the port's streams first. */
void udp_port_close(struct udp_port *port);

/*
 * Opens a client's end of a connection. It tries every address, and keeps the first that answers.
 */
struct task_stream *udp_port_dial(struct udp_port *port, const struct reliable_udp_secret *secret,
                                  const struct sockaddr_in *addresses, size_t count);
/* Opens the node's end of a connection, which waits for the client's first datagram. */
struct task_stream *udp_port_expect(struct udp_port *port,
                                    const struct reliable_udp_secret *secret);
struct reliable_udp *udp_port_connection_of(struct task_stream *stream);

/* These two return whether they moved any datagram. */
bool udp_port_receive(struct udp_port *port, int64_t now_us);
bool udp_port_send(struct udp_port *port, int64_t now_us);
/* Adds the port's descriptors to the poller. Returns when udp_port_send is next due. */
int64_t udp_port_watch(struct udp_port *port, struct poller *poller);
