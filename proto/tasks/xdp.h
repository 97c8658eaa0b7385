/*
 * AF_XDP for one UDP port of one interface. All other traffic goes on to the kernel. The filter is
 * held by a descriptor alone, so it is detached when the process ends, however that comes about.
 */
#pragma once

#include <netinet/in.h>

#include "base/error.h"
#include "proto/model/codec.h"
#include "proto/tasks/poller.h"

/* How to answer a frame: it is learned from one, so there is no need for ARP or routes. */
struct xdp_route {
    uint8_t ethernet[14];
    uint32_t queue;
};

struct xdp;

typedef void xdp_listener(void *context, blob payload, const struct sockaddr_in *sender,
                          const struct xdp_route *route);

/* NULL on failure. */
struct xdp *xdp_open(const char *interface, uint16_t port, struct error *error);
void xdp_close(struct xdp *xdp);
bool xdp_is_zero_copy(const struct xdp *xdp);
/* Returns how many frames have come. */
size_t xdp_receive(struct xdp *xdp, xdp_listener *hear, void *context);
/* False if it is dropped for want of room. It leaves with the next xdp_flush. */
bool xdp_send(struct xdp *xdp, const struct xdp_route *route, const struct sockaddr_in *receiver,
              blob payload);
void xdp_flush(struct xdp *xdp);
void xdp_watch(struct xdp *xdp, struct poller *poller);
