/* The broker's port: CURVE, with ZAP admitting only the keys that are in the store. */
#pragma once

#include <zmq.h>

#include "base/os/address.h"
#include "broker/net/buffer_limits.h"
#include "broker/net/session.h"
#include "store/internal.h"
#include "store/store.h"

struct listener {
    void *context, *router, *zap;
    struct buffer_limits buffer_limits;
    const uint8_t *job_connection_key; /* see deputies.h; set it before the first wait */
    int64_t logged_until_us;
};

/* Port 0 picks a free one, and `address` then says which. */
bool listener_open(struct listener *listener, const struct keys *keys, struct address *address,
                   struct error *error);
void listener_close(struct listener *listener);
/*
 * Sleeps until there may be an envelope, or until a steady time, and answers the handshakes that
 * are waiting. It also wakes for the caller's own items, and fills them in.
 */
enum {
    LISTENER_OWN_ITEMS = 4
};
void listener_wait(struct listener *listener, struct store *store,
                   zmq_pollitem_t own[LISTENER_OWN_ITEMS], int64_t until_us);
/* The peer is a worker, and may be sent all of its jobs at once. */
void listener_trust(struct listener *listener, const struct route *route);
/* False if nothing has come. Otherwise `frame`, which must be initialized, has the envelope. */
bool listener_receive(struct listener *listener, struct route *route, zmq_msg_t *frame);
/* False if the peer is gone or does not keep up. */
bool listener_send(struct listener *listener, const struct route *route, blob frame);
