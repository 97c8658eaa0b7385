/*
 * AF_XDP for one UDP port of one interface. All other traffic goes on to the kernel. Only a
 * descriptor keeps the filter attached, so it is detached however the process ends.
 */
#pragma once

#include <netinet/in.h>

#include "base/error.h"
#include "proto/model/codec.h"
#include "proto/tasks/poller.h"

/*
 * How to reach a peer. It is learned from one of the peer's frames, so no ARP or routing is needed.
 */
struct xdp_route {
    uint8_t ethernet[14];
    uint32_t queue;
};

struct xdp;

typedef void xdp_listener(void *context, blob payload, const struct sockaddr_in *sender,
                          const struct xdp_route *route);

/* Returns NULL on failure. */
struct xdp *xdp_open(const char *interface, uint16_t port, struct error *error);
void xdp_close(struct xdp *xdp);
bool xdp_is_zero_copy(const struct xdp *xdp);
/* Passes each waiting datagram to `on_datagram`. Returns how many frames there were. */
size_t xdp_receive(struct xdp *xdp, xdp_listener *on_datagram, void *context);
/* Queues a datagram for the next xdp_flush. Returns false if it was dropped for lack of room. */
bool xdp_send(struct xdp *xdp, const struct xdp_route *route, const struct sockaddr_in *receiver,
              blob payload);
void xdp_flush(struct xdp *xdp);
void xdp_watch(struct xdp *xdp, struct poller *poller);
