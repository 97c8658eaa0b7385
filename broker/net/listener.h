/*
 * The broker's port. It is a ZeroMQ socket with CURVE, whose ZAP handler admits only the keys that
 * are in the store, and the key that jobs share.
 */
#pragma once

#include <zmq.h>

#include "base/os/address.h"
#include "broker/net/buffer_limits.h"
#include "broker/net/session.h"
#include "store/store.h"

struct listener {
    void *context, *router, *zap;
    struct buffer_limits buffer_limits;
    const uint8_t *job_connection_key; /* see service/job_credentials.h; set it before waiting */
    int64_t logged_until_us;
};

/* With port 0 the system picks a free port, which is then written to `address`. */
bool listener_open(struct listener *listener, const struct keys *keys, struct address *address,
                   struct error *error);
void listener_close(struct listener *listener);
/* How many descriptors of its own the caller gives to listener_wait. */
enum {
    LISTENER_OWN_ITEMS = 4
};
/*
 * Sleeps until a frame may have arrived, one of the caller's `own` items is ready, or the steady
 * time `until_us`. It answers waiting handshakes, and sets the items' `revents`.
 */
void listener_wait(struct listener *listener, struct store *store,
                   zmq_pollitem_t own[LISTENER_OWN_ITEMS], int64_t until_us);
/* Lifts the limit on unsent bytes for a worker, which may be sent all of its jobs at once. */
void listener_trust(struct listener *listener, const struct route *route);
/* Returns false if nothing has arrived. `frame` must have been initialized. */
bool listener_receive(struct listener *listener, struct route *route, zmq_msg_t *frame);
/* Returns false if the peer is gone, or has too many frames unread. */
bool listener_send(struct listener *listener, const struct route *route, blob frame);
