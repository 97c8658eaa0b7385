/* Stands in for xdp.c in a build without libxdp. xdp_open fails, so the rest is never called. */
#include "proto/tasks/xdp.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

struct xdp *xdp_open(const char *interface, uint16_t port, struct error *error)
{
    error_set(error, "this gpool was built without AF_XDP; build it with libbpf and libxdp");
    return NULL;
}

void xdp_close(struct xdp *xdp)
{
    abort();
}

bool xdp_is_zero_copy(const struct xdp *xdp)
{
    abort();
}

size_t xdp_receive(struct xdp *xdp, xdp_listener *on_datagram, void *context)
{
    abort();
}

bool xdp_send(struct xdp *xdp, const struct xdp_route *route, const struct sockaddr_in *receiver,
              blob payload)
{
    abort();
}

void xdp_flush(struct xdp *xdp)
{
    abort();
}

void xdp_watch(struct xdp *xdp, struct poller *poller)
{
    abort();
}
/* NOLINTEND(misc-unused-parameters) */
