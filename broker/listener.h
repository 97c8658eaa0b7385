/* The broker's port: CURVE, with ZAP admitting only the keys that are in the store. */
#pragma once

#include <zmq.h>

#include "base/address.h"
#include "broker/session.h"
#include "store/store.h"

struct listener {
    void *context, *router, *zap;
};

/* Port 0 picks a free one, and `address` then says which. */
bool listener_open(struct listener *listener, const struct keys *keys, struct address *address,
                   struct error *error);
void listener_close(struct listener *listener);
/* Answers the handshakes that are waiting. */
void listener_admit(struct listener *listener, struct store *store);
/* False if nothing has come. Otherwise `frame`, which must be initialized, has the envelope. */
bool listener_receive(struct listener *listener, struct route *route, zmq_msg_t *frame);
/* False if the peer is gone or does not keep up. */
bool listener_send(struct listener *listener, const struct route *route, blob frame);
